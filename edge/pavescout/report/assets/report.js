"use strict";

// When zoomed out, the units' colours take priority over the imagery; when zoomed in, the reverse.
const isZoomedIn = (viewport) => viewport.scale > 4;

const OVERLAYS = [
  {
    title: "Coverage: dim what is not assessed",
    layers: [],
    draw: (viewport, { unassessed }) => viewport.drawItems(unassessed, { colour: "#14171b", fill: 0.5 }),
  },
  {
    title: "PCI of sample units",
    layers: ["units"],
    draw(viewport, { units }) {
      viewport.drawItems(units, { width: isZoomedIn(viewport) ? 1 : 0.5, colour: "white", alpha: 0.7 });
      viewport.drawItems(units.filter((unit) => unit.rating), isZoomedIn(viewport) ? { width: 2.5, fill: 0.06 } : { fill: 0.7 });
    },
  },
  {
    title: "Markings by wear",
    layers: ["markings"],
    draw: (viewport, { markings }) =>
      viewport.drawItems(excludeRejected(markings), { width: isZoomedIn(viewport) ? 1.2 : 0.4, fill: 0.25 }),
  },
  {
    title: "Cracks",
    layers: ["areas", "cracks"],
    draw(viewport, { areas, cracks }) {
      viewport.drawItems(excludeRejected(areas), { width: 1.5, fill: 0.15 });
      viewport.drawItems(excludeRejected(cracks), { width: Math.min(1.8, Math.max(viewport.scale / 10, 0.15)) });
    },
  },
  {
    title: "Unit labels",
    layers: [],
    draw: (viewport, { units }) => viewport.drawLabels(units, ({ unit, pci, pci_text: text }) =>
      (pci == null ? [unit] : [`${unit}: PCI ${text}`, text.replace("at most ", "≤")])),
  },
  {
    title: "Cameras",
    layers: ["cameras"],
    isHidden: true,
    draw: (viewport, { cameras }) => viewport.drawItems(cameras, { width: 7, colour: "white" }),
  },
];
const SLAB_OVERLAY = {
  title: "Slabs",
  layers: ["slabs"],
  draw(viewport, { slabs }) {
    if (!isZoomedIn(viewport)) return;
    viewport.drawItems(slabs, { width: 0.7, colour: "white", alpha: 0.7 });
    viewport.drawItems(slabs.filter(isDistressed), { fill: 0.25, colour: palette["very-poor"] });
  },
};
const LEGEND = {
  PCI: getStyleRange("good", "failed"),
  Cracks: getStyleRange("open-longitudinal", "other-distress"),
  Wear: getStyleRange("wear-under-15", "wear-over-50"),
};

const excludeRejected = (rows) => rows.filter((item) => item.review !== "rejected");
const isDistressed = (slab) => slab.distresses.length > 0;
if (mapData.some(({ layers }) => layers.slabs?.rows.length)) OVERLAYS.splice(2, 0, SLAB_OVERLAY);
const mapPanels = mapData.map((data) => new MapPanel(data, { overlays: OVERLAYS, legend: LEGEND, describeItem }));
const makeItemGetter = (layer) => () => mapPanels.flatMap((panel) => panel.items[layer] ?? []);

const photoColumn = [null, "Photo", (_, item) =>
  (item.picture ? createWearOverlay(item) : item.panel.imagery.renderCrop(item, 120, 48))];
const trailingColumns = [["unit", "Sample unit"], ["review", "Review"]];
const conditionColumns = [
  ["pci", "PCI", (_, item) => item.pci_text],
  ["pci_low", "Range", (_, item) => item.range_text],
  ["rating", "Rating", (rating, item) => (rating ? createSwatchLabel(item.rating_text, item) : item.reason)],
  ["area_m2", "Area, m²", formatInteger],
  ["scored_m2", "Scored, m²", formatInteger],
  ["open_longitudinal_m", "Open long., m", formatTenths],
  ["open_transverse_m", "Open trans., m", formatTenths],
  ["sealed_longitudinal_m", "Sealed long., m", formatTenths],
  ["sealed_transverse_m", "Sealed trans., m", formatTenths],
];
const getFindingTableOptions = (layer, sortBy) =>
  ({ getItems: makeItemGetter(layer), sortBy, descending: true, pageSize: 8, printedRowCount: 60 });

const tables = [
  new DataTable("sections", [["name", "Section"], ["branch", "Branch"], ["standard", "Standard"], ["surface", "Surface"],
    ["assumed", "Assumed"], ["basis", "Basis"], ...conditionColumns], { getItems: makeItemGetter("sections"), sortBy: "pci" }),
  new DataTable("units", [["unit", "Sample unit"], ["walk", "Walk"], ...conditionColumns],
    { getItems: makeItemGetter("units"), sortBy: "unit" }),
  new DataTable("slabs", [["slab", "Slab"], ["unit", "Sample unit"], ["distresses", "Distresses", (_, slab) => formatSlabDistresses(slab)]],
    { getItems: () => makeItemGetter("slabs")().filter(isDistressed), sortBy: "slab" }),
  new DataTable("cracks", [
    photoColumn, ["id", "Crack"], ["kind", "Kind", createSwatchLabel], ["orientation", "Orientation"], ["pattern", "Pattern"],
    ["length_m", "Length, m", formatHundredths], ["width_mm", "Width, mm", (_, crack) => formatWidth(crack)],
    ["severity", "Severity"], ...trailingColumns,
  ], getFindingTableOptions("cracks", "length_m")),
  new DataTable("areas", [
    photoColumn, ["id", "Area"], ["distress", "Distress", (name, item) => createSwatchLabel(formatName(name), item)],
    ["area_m2", "Area, m²", formatTenths], ["length_m", "Length, m", formatTenths],
    ["severity", "Severity"], ...trailingColumns,
  ], getFindingTableOptions("areas", "area_m2")),
  new DataTable("markings", [
    photoColumn, ["id", "Marking"], ["category", "Category", (name, item) => createSwatchLabel(formatName(name), item)],
    ["colour", "Colour"], ["area_m2", "Area, m²", formatHundredths],
    ["damage_ratio", "Wear", (ratio, marking) => formatPercent(ratio) || marking.reason], ...trailingColumns,
  ], getFindingTableOptions("markings", "damage_ratio")),
];

const sheetsElement = document.getElementById("sheets");
const getScoredUnits = () => makeItemGetter("units")().filter((unit) => unit.sheet);
const renderSheets = () => sheetsElement.lastElementChild.replaceChildren(...getScoredUnits().map(createCalculationSheet));
sheetsElement.hidden = !getScoredUnits().length;
sheetsElement.addEventListener("toggle", renderSheets);
addEventListener("beforeprint", () => { sheetsElement.open = true; renderSheets(); });

for (const panel of mapPanels) {
  const [worstUnit] = [...panel.items.units].sort((a, b) => (a.pci ?? 101) - (b.pci ?? 101));
  panel.selectItem(worstUnit);
  panel.highlight.setLatLngs([]);
}
