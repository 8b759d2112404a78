"use strict";

const OUTLINE_OPTIONS = { width: 2, fill: 0 };

const createNote = (content) => createElement("p", { className: "note" }, content);
const createWearOverlay = ({ picture }) =>
  createElement("img", { src: `data:image/jpeg;base64,${picture}`, alt: "Sound paint in green, worn paint in red" });

function formatWidth({ width_mm: width, width_low_mm: low, width_high_mm: high }) {
  if (width != null) return formatTenths(width);
  if (high != null) return low ? `${formatInteger(low)} to ${formatInteger(high)}` : `under ${formatInteger(high)}`;
  return low ? `over ${formatInteger(low)}` : "";
}

const formatSlabDistresses = ({ distresses, severities }) =>
  distresses.map((name, i) => formatName(name) + (severities[i] === "none" ? "" : ` (${severities[i]})`)).join(", ");

/** Return the detail pane's elements for any selectable `item`. */
function describeItem(item) {
  if (item.layer === "units") return [createCalculationSheet(item)];
  if (item.layer === "cameras") return [createElement("h3", {}, item.name)];
  if (item.layer === "sections") return [createElement("h3", {}, item.name), createConditionTable(item)];
  if (item.layer === "slabs") {
    const distresses = formatSlabDistresses(item) || (item.is_rated ? "none found" : "not rated");
    return [createElement("h3", {}, item.slab), createPropertyTable({ Distresses: distresses, "Sample unit": item.unit })];
  }
  const title = {
    cracks: `${item.kind} ${item.orientation} crack`,
    areas: item.pattern ? `${item.pattern} cracking` : formatName(item.distress),
    markings: `${item.colour} ${formatName(item.category)}`,
  }[item.layer];
  const crops = [undefined, OUTLINE_OPTIONS].map((drawOptions) => item.panel.imagery.renderCrop(item, 180, 180, drawOptions));
  const width = formatWidth(item);
  return [
    createElement("h3", {}, `${item.id}: ${title}`),
    ...(item.picture ? createWearPictures(item) : [createElement("div", { className: "crops" }, crops)]),
    createPropertyTable({
      Length: item.length_m != null ? `${formatHundredths(item.length_m)} m` : null,
      Area: item.area_m2 != null ? `${formatHundredths(item.area_m2)} m²` : null,
      Width: width && `${width} mm`,
      Severity: item.severity,
      "Counted as": item.layer === "cracks" && item.pattern !== "linear" ? `part of the ${item.pattern} area` : null,
      Wear: item.reason ? `not rated: ${item.reason}` : formatPercent(item.damage_ratio),
      Outline: item.is_inferred ? "inferred from the neighbouring paint" : null,
      "Sample unit": item.unit,
      Review: item.review,
    }),
    ...(item.density ? createWearPlot(item.density) : []),
  ];
}

function createConditionTable(item) {
  return createPropertyTable({
    PCI: item.rating && createElement("span", {}, createSwatch(item.style),
      `${item.pci_text}, ${item.rating_text} (${item.basis})`),
    Range: item.range_text,
    Walk: item.walk,
    [item.rating ? "Imagery" : "No PCI"]: item.reason,
    Standard: [item.standard && `ASTM ${item.standard}`, item.surface].filter(Boolean).join(", "),
    Assumed: item.assumed,
    Area: `${formatInteger(item.area_m2)} m², of which ${formatInteger(item.scored_m2)} m² is scored`,
  });
}

/** Create the step-by-step PCI calculation of `unit`. */
function createCalculationSheet(unit) {
  const createTable = (headings, rows, textColumnCount) => {
    const createCells = (tag, values) =>
      values.map((value, i) => createElement(tag, { className: i < textColumnCount ? "" : "number" }, value));
    return createElement("table", {}, createElement("tr", {}, createCells("th", headings)),
      rows.map(({ values, className = "" }) => createElement("tr", { className }, createCells("td", values))));
  };
  const createEntryTable = (rows) => createTable(["Distress", "Quantity", "Density", "Deduct"], rows.map((row) => ({
    values: [
      `${formatName(row.distress).replace("longitudinal transverse", "L & T")}${row.severity === "none" ? "" : `, ${row.severity}`}`,
      formatHundredths(row.quantity), `${formatHundredths(row.density_percent)}\u00a0%`, formatTenths(row.deduct),
    ],
  })), 1);
  const { sheet } = unit, parts = [createElement("h3", {}, unit.unit), createConditionTable(unit)];
  if (sheet?.recorded.length) {
    const maxCorrected = Math.max(...sheet.steps.map((step) => step.corrected));
    parts.push(createEntryTable(sheet.recorded));
    if (sheet.counted.length < sheet.recorded.length) {
      parts.push(createNote("Moving a lower severity into a higher one scores better, so this is what counts:"),
        createEntryTable(sheet.counted));
    }
    parts.push(
      createTable(["Deducts", "Total", "q", "Corrected"], sheet.steps.map((step) => ({
        values: [step.deducts.map(formatTenths).join(", "), formatTenths(step.total), step.q, formatTenths(step.corrected)],
        className: step.corrected === maxCorrected ? "governs" : "",
      })), 1),
      createNote(`${sheet.m ? `Up to m = ${formatHundredths(sheet.m)} deducts count. ` : ""}PCI = 100 − ${formatTenths(maxCorrected)} = ${formatTenths(unit.pci)}.`),
      createNote(unit.surface === "concrete" ? `Quantities are slabs, of ${formatInteger(sheet.size)}.`
        : "Quantities are in m and m². The charts are in feet, so the density of a length is multiplied by 0.3048."),
    );
  } else if (sheet) parts.push(createNote("No distress was found."));
  return createElement("div", { className: "sheet" }, parts);
}
