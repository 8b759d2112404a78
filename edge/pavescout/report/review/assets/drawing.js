"use strict";

const DRAWING_HINTS = { line: "Click along it.", polygon: "Click around it.", point: "Click on each one." };
const createCrackOption = (kind) => ({ geometry: "line", severities: ["", ...SEVERITIES], edit: { verdict: "drawn", kind } });

/** What can be drawn, by the value of its menu entry. */
const drawingOptions = {};

function populateDrawingMenu() {
  const createEntry = (value, label, option) => {
    drawingOptions[value] = option;
    return createElement("option", { value }, label);
  };
  getElement("drawing").append(
    createEntry("open", "open crack", createCrackOption("open")),
    createEntry("sealed", "sealed crack", createCrackOption("sealed")),
    createEntry("pavement", "not pavement", { geometry: "polygon", severities: [], subject: "pavement", edit: { verdict: "rejected" } }),
    ...Object.entries(state.distresses).map(([label, options]) => createElement("optgroup", { label },
      Object.entries(options).map(([distress, option]) => createEntry(`${label}: ${distress}`, formatName(distress),
        { ...option, edit: { verdict: "drawn", distress } })))));
  populateSeverityMenu();
}

function populateSeverityMenu() {
  const menu = getElement("drawing-severity"), previous = menu.value, { severities } = drawingOptions[getElement("drawing").value];
  menu.replaceChildren(...severities.map((value) => createElement("option", { value, selected: value === previous }, value || "unrated")));
  menu.hidden = severities.length < 2;
}

function createDrawingTool() {
  const { geometry, subject, edit } = drawingOptions[getElement("drawing").value], sketch = L.layerGroup(), latLngs = [];
  const renderSketch = () => {
    sketch.clearLayers();
    if (geometry !== "point") sketch.addLayer((geometry === "line" ? L.polyline : L.polygon)(latLngs, SKETCH_STYLE));
    for (const latLng of latLngs) sketch.addLayer(L.circleMarker(latLng, { ...SKETCH_STYLE, dashArray: null, radius: 3 }));
  };
  return {
    buttonId: "draw",
    hint: `${DRAWING_HINTS[geometry]} Enter finishes, Backspace removes a point, and Escape cancels.`,
    shortcuts: { backspace: () => renderSketch(latLngs.pop()) },
    close: () => sketch.remove(),
    onClick(panel, x, y) {
      latLngs.push([y, x]);
      renderSketch();
      sketch.addTo(panel.map);
    },
    finish() {
      const severity = getElement("drawing-severity").value || undefined;
      enqueueChange(state.panel, { subject, points: latLngs.map(([y, x]) => [x, y]), edit: { ...edit, severity } });
    },
  };
}
