"use strict";

for (const panel of mapPanels) {
  const selectAt = panel.onClick;
  panel.onClick = (x, y) => (state.tool ? state.tool.onClick?.(panel, x, y) : selectAt(x, y));
  panel.map.on("preclick", () => (state.panel = panel));
  panel.describeItem = (item) => {
    state.panel = panel;
    return describeEditableItem(item);
  };
  panel.overlays.push({
    toggle: L.layerGroup().addTo(panel.map),
    layers: ["excluded"],
    draw(viewport, { excluded, slabOutlines }) {
      if (isZoomedIn(viewport)) viewport.drawItems(slabOutlines, { width: 0.7, colour: "white", alpha: 0.7 });
      viewport.drawItems(listFindings(panel).filter((item) => item.review === "rejected"), { width: 1, colour: "white", alpha: 0.5 });
      viewport.drawItems(excluded, { width: 1.5, colour: "white", fill: 0.2 });
      viewport.drawLabels(excluded, () => ["Not pavement"]);
    },
  });
  panel.redraw();
}

function toggleTool(buttonId, createTool) {
  const wasActive = state.tool?.buttonId === buttonId;
  setTool(null);
  if (!wasActive && !getElement(buttonId).hidden) setTool(createTool());
}

function finishTool() {
  const { finish } = state.tool;
  setTool(null);
  finish?.();
}

const BUTTON_ACTIONS = {
  previous: () => stepAlongRoute(-1),
  next: goToNextUnreviewed,
  undo: () => state.lastStep && enqueueChange(state.panel, {}),
  lasso: () => toggleTool("lasso", createLassoTool),
  draw: () => toggleTool("draw", createDrawingTool),
  grid: () => toggleTool("grid", createSlabGridTool),
  finish: finishTool,
};
for (const [id, action] of Object.entries(BUTTON_ACTIONS)) getElement(id).onclick = action;

const makeDecisionShortcut = (verdict) => ({ shiftKey }) =>
  editFindings(state.panel.selectedItem, { verdict }, { with_cracks: shiftKey });
const TOOL_TOGGLES = { l: BUTTON_ACTIONS.lasso, d: BUTTON_ACTIONS.draw, g: BUTTON_ACTIONS.grid };
const REVIEW_SHORTCUTS = {
  a: makeDecisionShortcut("accepted"),
  r: makeDecisionShortcut("rejected"),
  p: BUTTON_ACTIONS.previous,
  n: BUTTON_ACTIONS.next,
  u: BUTTON_ACTIONS.undo,
  escape: () => state.panel.selectItem(),
};
const TOOL_SHORTCUTS = { escape: () => setTool(null), enter: finishTool };
addEventListener("keydown", (event) => {
  const shortcuts = { ...TOOL_TOGGLES, ...(state.tool ? TOOL_SHORTCUTS : REVIEW_SHORTCUTS), ...state.tool?.shortcuts };
  const action = shortcuts[event.key.toLowerCase()];
  if (!action || event.ctrlKey || event.metaKey || event.altKey || event.target.matches("input, select")) return;
  event.preventDefault();
  event.stopPropagation();
  action(event);
}, { capture: true }); // precedes Leaflet, which pans on the arrow keys

getElement("drawing").onchange = () => {
  populateSeverityMenu();
  setTool(createDrawingTool());
};
// After a choice with the pointer, the next key is a shortcut and not type-ahead in the menu.
for (const menu of document.querySelectorAll(".tools select")) {
  menu.onkeydown = ({ key }) => (key === "Escape" ? menu.blur() : (menu.dataset.isTyping = true));
  menu.onblur = () => delete menu.dataset.isTyping;
  menu.addEventListener("change", () => menu.dataset.isTyping || menu.blur());
}
getElement("grid").hidden = !mapPanels.some(({ items }) => items.grids.length);
populateDrawingMenu();
showState();
