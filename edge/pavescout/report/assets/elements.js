"use strict";

const { maps: mapData, palette } = JSON.parse(document.getElementById("data").textContent);

/** Create an element. String `children` become text nodes, never HTML, since many come from user input. */
function createElement(tag, properties = {}, ...children) {
  const element = Object.assign(document.createElement(tag), properties);
  element.append(...children.flat().filter((child) => child != null && child !== false));
  return element;
}

const formatName = (name) => String(name ?? "").replaceAll("_", " ");
const createNumberFormatter = (decimals) => {
  const options = { minimumFractionDigits: decimals, maximumFractionDigits: decimals };
  const format = new Intl.NumberFormat("en", options);
  return (value) => (value == null ? "" : format.format(value));
};
const [formatInteger, formatTenths, formatHundredths] = [0, 1, 2].map(createNumberFormatter);
const formatPercent = (ratio) => (ratio == null ? "" : `${formatInteger(100 * ratio)} %`);
const createSwatch = (style) => createElement("span", { className: "key", style: `background: ${palette[style]}` });
const createSwatchLabel = (value, item) => createElement("span", {}, createSwatch(item.style), value);

/** Create a table of the labels and values in `pairs`, omitting empty values. */
function createPropertyTable(pairs) {
  const rows = Object.entries(pairs).filter(([, value]) => value != null && value !== "");
  return createElement("table", {}, rows.map(([label, value]) =>
    createElement("tr", {}, createElement("th", {}, label), createElement("td", {}, value))));
}

/** Decode a packed layer into items, each with its lines or rings in metres (`paths`) and its bounds (`box`). */
function unpackLayer({ columns, rows }, extraProperties) {
  return rows.map((row) => {
    const item = { ...extraProperties };
    columns.forEach((column, index) => (item[column] = row[index]));
    const box = (item.box = [Infinity, Infinity, -Infinity, -Infinity]);
    item.paths = item.paths.map((deltas) => {
      const positionMm = [0, 0];
      return deltas.map((delta, index) => {
        const axis = index % 2, metres = (positionMm[axis] += delta) / 1000;
        box[axis] = Math.min(box[axis], metres);
        box[axis + 2] = Math.max(box[axis + 2], metres);
        return metres;
      });
    });
    return item;
  });
}
