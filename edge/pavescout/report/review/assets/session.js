"use strict";

const FINDING_LAYERS = ["cracks", "areas", "markings"];
const getElement = (id) => document.getElementById(id);
const listFindings = (panel) => FINDING_LAYERS.flatMap((name) => panel.items[name]);
const state = {
  ...JSON.parse(document.querySelector(".tools").dataset.options), panel: mapPanels[0], tool: null, queue: Promise.resolve(),
};

function showMessage(text, isError = false) {
  Object.assign(getElement("message"), { textContent: text, className: isError ? "error" : "" });
}

function showState(prefix = "") {
  Object.assign(getElement("undo"), { disabled: !state.lastStep, title: state.lastStep ? `Undo ${state.lastStep}` : "" });
  showMessage(state.tool?.hint ?? `${prefix}Corrections saved: ${state.corrections}. Stop pavescout with Ctrl-C to write the report.`);
}

/**
 * Activate `tool`, or none if it is null. While active, a tool receives the map's clicks and the keyboard.
 *
 * A tool has a `buttonId`, a `hint` and `close()`, and optionally `onClick(panel, x, y)`, `finish()` and `shortcuts`.
 */
function setTool(tool) {
  state.tool?.close();
  state.tool = tool;
  for (const id of ["lasso", "draw", "grid"]) getElement(id).ariaPressed = id === tool?.buttonId;
  getElement("finish").hidden = !tool?.finish;
  for (const { map } of mapPanels) map.doubleClickZoom[tool ? "disable" : "enable"]();
  showState();
}

/** Serialise requests, so that no change is lost when keys are pressed quickly. */
const enqueueChange = (panel, change) => (state.queue = state.queue.then(() => postChange(panel, change)));

async function postChange(panel, change) {
  let reply;
  showMessage("Saving…");
  try {
    const body = JSON.stringify({ revision: state.revision, map: mapPanels.indexOf(panel), ...change });
    const response = await fetch("changes", { method: "POST", headers: { "Content-Type": "application/json" }, body });
    reply = await response.json();
  } catch {
    reply = { error: "That was not saved, because pavescout review has stopped. Start it again." };
  }
  if (reply.error) showMessage(reply.error, true);
  else applyReply(reply);
}

function applyReply({ html, maps, undone, ...revisionState }) {
  Object.assign(state, revisionState);
  const focusedMenuName = document.activeElement.dataset.isTyping && document.activeElement.name;
  for (const id in html) getElement(id).innerHTML = html[id];
  mapPanels.forEach((panel, index) => applyMapDiff(panel, maps[index]));
  // The controls were rebuilt. Without the focus, further typing would trigger the shortcuts.
  if (focusedMenuName) state.panel.detail.querySelector(`select[name="${focusedMenuName}"]`)?.focus();
  tables.forEach((table) => table.refresh());
  if (sheetsElement.open) renderSheets();
  showState(undone ? `Undid ${undone}. ` : "");
}

function applyMapDiff(panel, { layers, removed, undoneBounds }) {
  const removedIds = new Set(removed), { selectedItem, items, map } = panel;
  const previousIds = new Set(listFindings(panel).map(({ id }) => id));
  for (const name in layers) {
    const remaining = FINDING_LAYERS.includes(name) ? items[name].filter(({ id }) => !removedIds.has(id)) : [];
    items[name] = remaining.concat(panel.unpackLayer(layers, name));
  }
  const findings = listFindings(panel), selectedIds = new Set(selectedItem?.members?.map(({ id }) => id));
  const getItemKey = (item) => item.id ?? item.slab ?? item.unit ?? item.name ?? String(item.middle);
  panel.selectItem(
    findings.find(({ id, review }) => review === "drawn" && !previousIds.has(id))
    ?? createSelection(panel, findings.filter(({ id }) => selectedIds.has(id)))
    ?? items[selectedItem?.layer]?.find((item) => getItemKey(item) === getItemKey(selectedItem)));
  if (undoneBounds && !map.getBounds().intersects(toLatLngBounds(undoneBounds))) {
    map.fitBounds(toLatLngBounds(undoneBounds), { maxZoom: map.getZoom(), padding: [30, 30], animate: false });
  }
  panel.redraw();
}

/** Return a selectable item that stands for the findings `members`, or undefined if there are none. */
function createSelection(panel, members) {
  if (members.length) return { layer: "selection", panel, members, paths: members.flatMap(({ paths }) => paths) };
}

/** Apply `edit` to `item`, a finding or a selection, as one undo step. */
function editFindings(item, edit, options = {}) {
  const finding = item?.members?.map(({ id }) => id) ?? item?.id;
  if (finding) enqueueChange(item.panel, { finding, edit, ...options });
}
