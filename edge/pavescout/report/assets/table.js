"use strict";

const collator = new Intl.Collator("en", { numeric: true });
const SEVERITY_RANKS = { low: 0, unresolved: 1, medium: 2, high: 3 };

/**
 * A table with sorting, search and pagination, for any number of items.
 *
 * A column is [field, heading, format]. At most `printedRowCount` rows are printed.
 */
class DataTable {
  constructor(id, columns, { getItems, sortBy, descending = false, pageSize = 12, printedRowCount = Infinity }) {
    Object.assign(this, { columns, getItems, sortBy, descending, pageSize, page: 0 });
    this.section = document.getElementById(id);
    this.table = createElement("table");
    this.rangeLabel = createElement("span");
    this.pageButtons = [["Previous", -1], ["Next", 1]].map(([label, step]) =>
      createElement("button", { onclick: () => this.showPage(this.page + step) }, label));
    this.search = createElement("input", { type: "search", placeholder: "Search", ariaLabel: `Search ${id}` });
    this.search.oninput = () => this.refresh(0);
    this.pager = createElement("div", { className: "pager" }, this.pageButtons, this.rangeLabel, this.search);
    this.section.append(createElement("div", { className: "listing" }, this.table), this.pager);
    addEventListener("beforeprint", () => {
      this.search.value = "";
      this.refresh();
      this.renderRows(0, printedRowCount);
    });
    addEventListener("afterprint", () => this.showPage(this.page));
    this.refresh(0);
  }

  refresh(page = this.page) {
    const items = this.getItems(), searchTerms = this.search.value.toLowerCase().split(/\s+/).filter(Boolean);
    const matchesSearch = (item) => {
      const text = this.columns.map(([field]) => formatName(item[field])).join(" ").toLowerCase();
      return searchTerms.every((term) => text.includes(formatName(term)));
    };
    const getSortValue = (item) => (this.sortBy === "severity" ? SEVERITY_RANKS[item.severity] : item[this.sortBy]);
    const sign = this.descending ? -1 : 1;
    this.rows = (searchTerms.length ? items.filter(matchesSearch) : [...items]).sort((first, second) => {
      const [a, b] = [getSortValue(first), getSortValue(second)];
      if (a == null || b == null) return (a == null) - (b == null);
      return sign * (typeof a === "number" ? a - b : collator.compare(a, b));
    });
    this.section.hidden = !items.length;
    this.pager.hidden = items.length <= this.pageSize;
    this.showPage(page);
  }

  showPage(page) {
    const lastPage = Math.max(Math.ceil(this.rows.length / this.pageSize) - 1, 0);
    this.page = Math.min(page, lastPage);
    this.pageButtons[0].disabled = this.page === 0;
    this.pageButtons[1].disabled = this.page === lastPage;
    this.renderRows(this.page * this.pageSize, this.pageSize);
  }

  renderRows(start, count) {
    const rows = this.rows.slice(start, start + count);
    const classes = this.columns.map(([field]) => (rows.some((item) => typeof item[field] === "number") ? "number" : ""));
    const headings = this.columns.map((column, i) => this.createHeading(column, classes[i]));
    const body = rows.map((item) => {
      const cells = this.columns.map(([field, , format = (value) => value], i) =>
        createElement("td", { className: classes[i] }, format(item[field], item)));
      const onclick = () => item.panel.goTo(item);
      return createElement("tr", { tabIndex: 0, onclick, onkeydown: (event) => event.key === "Enter" && onclick() }, cells);
    });
    this.table.replaceChildren(createElement("thead", {}, createElement("tr", {}, headings)), createElement("tbody", {}, body));
    const [first, last, total] = [start + Math.min(rows.length, 1), start + rows.length, this.rows.length].map(formatInteger);
    this.rangeLabel.textContent = `${first} to ${last} of ${total}`;
  }

  createHeading([field, title], className) {
    const onclick = () => {
      this.descending = field === this.sortBy && !this.descending;
      this.sortBy = field;
      this.refresh(0);
    };
    const ariaSort = field !== this.sortBy ? null : this.descending ? "descending" : "ascending";
    return createElement("th", { className, ariaSort }, field ? createElement("button", { onclick }, title) : title);
  }
}
