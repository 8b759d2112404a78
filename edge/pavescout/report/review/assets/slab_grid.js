"use strict";

const GRID_STEP = { shiftM: 0.02, turnRad: (0.05 * Math.PI) / 180, coarseFactor: 10 };
const MAX_ADJUSTMENT_RAD = (5 * Math.PI) / 180;
const DEFAULT_SLAB_SIZE_M = [5, 5];

const rotateVector = ([x, y], angleRad, [east, north] = [0, 0]) =>
  [east + x * Math.cos(angleRad) - y * Math.sin(angleRad), north + x * Math.sin(angleRad) + y * Math.cos(angleRad)];

/** Return the concrete section of the selected item, or else the one nearest to the centre of the map. */
function findGridSection() {
  const panel = [state.panel, ...mapPanels].find(({ items }) => items.grids.length), { lng, lat } = panel.map.getCenter();
  const selectedName = panel.selectedItem?.section ?? panel.selectedItem?.name;
  const getDistance = (section) => (section.name === selectedName ? -1 : computeDistance({ ...section, area_m2: 0 }, lng, lat));
  return panel.items.grids.toSorted((a, b) => getDistance(a) - getDistance(b))[0];
}

/** Return the joints of a regular `grid` that span `section`, each as a list of ground points. */
function computeRegularJoints({ origin: [x, y], angleRad, sizeM }, section) {
  const { min, max } = L.bounds(section.paths.flatMap(toLatLngs).map(([north, east]) => rotateVector([east - x, north - y], -angleRad)));
  const joints = [];
  for (let u = Math.ceil(min.x / sizeM[0]) * sizeM[0]; u <= max.x; u += sizeM[0]) joints.push([[u, min.y], [u, max.y]]);
  for (let v = Math.ceil(min.y / sizeM[1]) * sizeM[1]; v <= max.y; v += sizeM[1]) joints.push([[min.x, v], [max.x, v]]);
  return joints.map((joint) => joint.map((point) => rotateVector(point, angleRad, [x, y])));
}

function findNearestCorner({ corners }, [x, y]) {
  const getDistance = ([east, north]) => Math.hypot(east - x, north - y);
  return corners.flat().reduce((nearest, corner) => (getDistance(corner) < getDistance(nearest) ? corner : nearest));
}

/** Return the joints that saving `grid` would give. As in `place_slab_grid`, a small adjustment keeps uneven spacing. */
function computeJoints(grid, section) {
  const current = section.grid, turnRad = grid.angleRad - current?.angleRad;
  if (grid.sizeM || Math.abs(turnRad) > MAX_ADJUSTMENT_RAD) {
    return computeRegularJoints({ ...grid, sizeM: grid.sizeM ?? current.sizeM }, section);
  }
  const [x, y] = findNearestCorner(current, grid.origin);
  const rows = current.corners.map((row) => row.map(([east, north]) => rotateVector([east - x, north - y], turnRad, grid.origin)));
  return [...rows, ...rows[0].map((_, column) => rows.map((row) => row[column]))];
}

function createSlabGridTool() {
  const section = findGridSection(), { panel, grid: current } = section, { lng, lat } = panel.map.getCenter();
  // Without `sizeM`, the grid keeps its current spacing.
  const grid = current ? { origin: findNearestCorner(current, [lng, lat]), angleRad: current.angleRad }
    : { origin: section.middle, angleRad: 0, sizeM: DEFAULT_SLAB_SIZE_M };
  const getSize = () => grid.sizeM ?? current.sizeM;
  const joints = L.polyline([], { color: "#19e0d0", weight: 1.5, interactive: false });
  const pivot = L.circleMarker([0, 0], { color: "#19e0d0", radius: 6, interactive: false });
  const preview = L.layerGroup([joints, pivot]).addTo(panel.map);
  let clickCount = 0;
  const updateGrid = (changes) => {
    joints.setLatLngs(computeJoints(Object.assign(grid, changes), section).map((joint) => joint.map(([x, y]) => [y, x])));
    pivot.setLatLng(grid.origin.toReversed());
  };
  const getFactor = ({ shiftKey }) => (shiftKey ? GRID_STEP.coarseFactor : 1);
  const makeShift = (...direction) => (event) =>
    updateGrid({ origin: grid.origin.map((value, axis) => value + direction[axis] * GRID_STEP.shiftM * getFactor(event)) });
  const makeTurn = (sign) => (event) => updateGrid({ angleRad: grid.angleRad + sign * GRID_STEP.turnRad * getFactor(event) });
  const actions = [
    ["arrowleft", "←", makeShift(-1, 0)], ["arrowright", "→", makeShift(1, 0)],
    ["arrowup", "↑", makeShift(0, 1)], ["arrowdown", "↓", makeShift(0, -1)],
    ["q", "Turn left (Q)", makeTurn(1)], ["e", "Turn right (E)", makeTurn(-1)],
  ];
  const createSizeInput = (label, axis) => createElement("label", {}, label, createElement("input", {
    type: "number", min: 1, max: 50, step: "any", required: true, value: +getSize()[axis].toFixed(3),
    oninput: ({ target }) => target.checkValidity() && updateGrid({ sizeM: getSize().with(axis, target.valueAsNumber) }),
    onchange: ({ target }) => target.reportValidity() && target.blur(),
  }));
  const buttons = actions.map(([, label, onclick]) => createElement("button", { onclick }, label));
  panel.detail.replaceChildren(
    createElement("h3", {}, `Slab grid of ${section.name}`),
    createControlRow(buttons.slice(0, 4)), createControlRow(buttons.slice(4)),
    createControlRow(createSizeInput("slab length, m", 0), createSizeInput("slab width, m", 1)),
    createNote("Hold Shift for larger steps. The grid turns about the circle."));
  updateGrid({});
  return {
    buttonId: "grid",
    hint: "Click a slab corner, then a distant point on one of its joints. Enter saves the grid, and Escape cancels.",
    shortcuts: Object.fromEntries(actions.map(([key, , action]) => [key, action])),
    onClick(clickedPanel, x, y) {
      if (clickedPanel !== panel) return;
      if (clickCount++ % 2 === 0) return updateGrid({ origin: [x, y] });
      // Either axis may be the clicked joint, so the smallest turn is taken.
      const turnRad = Math.atan2(y - grid.origin[1], x - grid.origin[0]) - grid.angleRad;
      updateGrid({ angleRad: grid.angleRad + turnRad - Math.round(turnRad / (Math.PI / 2)) * (Math.PI / 2) });
    },
    finish: () => enqueueChange(panel, { edit: {}, slab_grid: { section: section.name, ...grid } }),
    close() {
      preview.remove();
      panel.selectItem(panel.selectedItem);
    },
  };
}
