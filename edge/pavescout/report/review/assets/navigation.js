"use strict";

/** The ids of the findings that stepping has shown, and the index of the current one. */
const route = { ids: [], index: -1 };

/** Return the candidate that is nearest to the selected item. Its sample unit is completed before the next is begun. */
function findNearestFinding(candidates) {
  const { panel } = state, { lng, lat } = panel.map.getCenter();
  const { middle: [x, y] = [lng, lat], unit } = panel.selectedItem ?? {};
  const inPanel = candidates.filter((item) => item.panel === panel), inUnit = inPanel.filter((item) => item.unit === unit);
  const getDistance = ({ middle }) => Math.hypot(middle[0] - x, middle[1] - y);
  return [inUnit, inPanel, candidates].find(({ length }) => length)
    .reduce((nearest, item) => (getDistance(item) < getDistance(nearest) ? item : nearest));
}

/** Return the largest candidate of the first layer that has any. */
function findLargestFinding(candidates) {
  const getSize = (item) => item.length_m ?? item.area_m2;
  return FINDING_LAYERS.map((name) => candidates.filter(({ layer }) => layer === name)).find(({ length }) => length)
    .reduce((largest, item) => (getSize(item) > getSize(largest) ? item : largest));
}

/** Move by `step` along the route, skipping findings that no longer exist. Return false at its end. */
function stepAlongRoute(step) {
  const findings = mapPanels.flatMap(listFindings);
  for (let index = route.index + step; route.ids[index]; index += step) {
    const item = findings.find(({ id }) => id === route.ids[index]);
    if (!item) continue;
    route.index = index;
    item.panel.goTo(item);
    return true;
  }
  return false;
}

function goToNextUnreviewed() {
  if (stepAlongRoute(1)) return;
  const visitedIds = new Set(route.ids);
  const candidates = mapPanels.flatMap(listVisibleFindings).filter(({ id, review }) => !review && !visitedIds.has(id));
  if (!candidates.length) {
    Object.assign(route, { ids: [], index: -1 });
    return showMessage("That was the last one.");
  }
  route.ids.push((getElement("order").value === "size" ? findLargestFinding : findNearestFinding)(candidates).id);
  stepAlongRoute(1);
}
