"use strict";

const SKETCH_STYLE = { color: "white", weight: 2, dashArray: "4 4", interactive: false };

function listVisibleFindings(panel) {
  const visibleLayers = panel.visibleOverlays.flatMap(({ layers }) => layers);
  return listFindings(panel).filter(({ layer }) => visibleLayers.includes(layer));
}

/** Return the visible findings of `panel` that lie wholly inside the polygon `latLngs`. */
function findEnclosedFindings(panel, latLngs) {
  const outline = new Path2D(), context = createElement("canvas").getContext("2d"), bounds = L.latLngBounds(latLngs);
  // Path2D is tested in single precision and fixed tolerances, so it is scaled to centimetres from the first vertex.
  const toLocal = (x, y) => [100 * (x - latLngs[0].lng), 100 * (y - latLngs[0].lat)];
  for (const { lng, lat } of latLngs) outline.lineTo(...toLocal(lng, lat));
  return listVisibleFindings(panel).filter(({ box, paths }) => bounds.contains(toLatLngBounds(box))
    && paths.flatMap(toLatLngs).every(([y, x]) => context.isPointInPath(outline, ...toLocal(x, y))));
}

/** Stop the click event that may end the current gesture, since it would replace the selection. */
function suppressClickOfGesture(container) {
  const controller = new AbortController(), options = { capture: true, signal: controller.signal };
  container.addEventListener("click", (event) => event.stopImmediatePropagation(), options);
  container.addEventListener("pointerdown", () => controller.abort(), options);
}

function createLassoTool() {
  const sketch = L.polyline([], SKETCH_STYLE), controller = new AbortController(), options = { signal: controller.signal };
  const setMapGestures = (method) => mapPanels.forEach(({ map }) => [map.dragging, map.boxZoom].forEach((handler) => handler[method]()));
  setMapGestures("disable");
  document.addEventListener("selectstart", (event) => event.preventDefault(), options);
  for (const panel of mapPanels) {
    const { map } = panel, container = map.getContainer();
    container.addEventListener("pointerdown", (event) => {
      if (event.button || event.target.closest(".leaflet-control")) return;
      container.setPointerCapture(event.pointerId);
      sketch.setLatLngs([map.mouseEventToLatLng(event)]).addTo(map);
    }, options);
    container.addEventListener("pointermove", (event) => map.hasLayer(sketch) && sketch.addLatLng(map.mouseEventToLatLng(event)), options);
    container.addEventListener("pointerup", ({ shiftKey }) => {
      if (!map.hasLayer(sketch)) return;
      const { selectedItem } = panel, retained = shiftKey && selectedItem ? selectedItem.members ?? [selectedItem] : [];
      const members = new Set([...retained.filter(({ id }) => id), ...findEnclosedFindings(panel, sketch.getLatLngs())]);
      panel.selectItem(createSelection(panel, [...members]));
      setTool(null);
      suppressClickOfGesture(container);
      if (!members.size) showMessage("No finding lies wholly inside the lasso.");
    }, options);
  }
  return {
    buttonId: "lasso",
    hint: "Drag around the findings. Hold Shift to add them to the selection. Escape cancels.",
    close() {
      controller.abort();
      sketch.remove();
      setMapGestures("enable");
    },
  };
}
