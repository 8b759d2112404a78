"use strict";

const earlierImagery = new Imagery(mapData[0].earlier);
const formatSigned = (value) => (value == null ? "" : `${value > 0 ? "+" : ""}${formatTenths(value)}`);

function describeItem(item) {
  if (item.layer === "units") {
    const pci = item.pci_change == null ? "not assessed in both"
      : `${formatTenths(item.pci_before)} to ${formatTenths(item.pci_after)}`;
    return [createElement("h3", {}, item.unit), createPropertyTable({ PCI: pci,
      "Scored in both": `${formatInteger(item.compared_m2)} of ${formatInteger(item.area_m2)} m²` })];
  }
  const crops = [earlierImagery, item.panel.imagery].map((imagery) => imagery.renderCrop(item, 180, 180));
  return [
    createElement("h3", {}, `${item.layer === "cracks" ? "Crack" : "Marking"}: ${item.change}`),
    createElement("div", { className: "crops" }, "Before", createElement("span", {}, "After"), crops),
    createPropertyTable({
      Length: item.length_m && `${formatHundredths(item.length_m)} m`,
      "Width before": item.width_before_mm && `${formatTenths(item.width_before_mm)} mm`,
      "Width after": item.width_after_mm && `${formatTenths(item.width_after_mm)} mm`,
      Category: formatName(item.category),
      "Wear before": formatPercent(item.damage_before),
      "Wear after": formatPercent(item.damage_after),
      "Sample unit": item.unit,
    }),
  ];
}

const panel = new MapPanel(mapData[0], {
  describeItem,
  legend: { Cracks: getStyleRange("new", "gone"), Markings: getStyleRange("worn", "added"), PCI: getStyleRange("fell", "rose") },
  overlays: [
    { title: "The earlier imagery", layers: [], isHidden: true, draw: (viewport) => earlierImagery.paintViewport(viewport) },
    { title: "Dim what is not compared", layers: [], draw: (viewport, { uncompared }) =>
      viewport.drawItems(uncompared, { colour: "#14171b", fill: 0.5 }) },
    {
      title: "Change in PCI",
      layers: ["units"],
      draw(viewport, { units }) {
        viewport.drawItems(units, { width: 2, fill: viewport.scale > 4 ? 0 : 0.5 });
        viewport.drawLabels(units, ({ unit, pci_change: change }) =>
          (change == null ? [unit] : [`${unit}: ${formatSigned(change)}`, formatSigned(change)]));
      },
    },
    { title: "Markings", layers: ["markings"], draw: (viewport, { markings }) =>
      viewport.drawItems(markings, { width: 1.5, fill: 0.3 }) },
    { title: "Cracks", layers: ["cracks"], draw: (viewport, { cracks }) => viewport.drawItems(cracks, { width: 2.5 }) },
  ],
});

const commonColumns = [
  [null, "Before", (_, item) => earlierImagery.renderCrop(item, 120, 48)],
  [null, "After", (_, item) => panel.imagery.renderCrop(item, 120, 48)],
  ["change", "Change", createSwatchLabel],
  ["unit", "Sample unit"],
];
const getTableOptions = (layer, sortBy, descending) =>
  ({ getItems: () => panel.items[layer], sortBy, descending, printedRowCount: 100 });
new DataTable("units", [
  ["unit", "Sample unit", createSwatchLabel], ["compared_m2", "Scored in both, m²", formatInteger],
  ["pci_before", "PCI before", formatInteger], ["pci_after", "PCI after", formatInteger], ["pci_change", "Change", formatSigned],
], { ...getTableOptions("units", "pci_change", false), printedRowCount: Infinity });
const crackTable = new DataTable("cracks", [...commonColumns, ["kind", "Kind"],
  ["length_m", "Length, m", formatHundredths], ["width_before_mm", "Width before, mm", formatTenths],
  ["width_after_mm", "Width after, mm", formatTenths]], getTableOptions("cracks", "length_m", true));
new DataTable("markings", [
  ...commonColumns, ["category", "Category", formatName], ["area_m2", "Area, m²", formatHundredths],
  ["damage_before", "Wear before", formatPercent], ["damage_after", "Wear after", formatPercent],
], getTableOptions("markings", "area_m2", true));
panel.selectItem(crackTable.rows[0]);
