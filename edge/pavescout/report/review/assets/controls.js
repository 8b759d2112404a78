"use strict";

const SEVERITIES = ["low", "medium", "high"];
const TYPEAHEAD_TIMEOUT_MS = 1000;
const createControlRow = (...controls) => createElement("div", { className: "verdicts" }, ...controls);

/** Return the value of `field` that all of `findings` share, or "mixed". */
const getSharedValue = ([first, ...others], field) =>
  (others.every((finding) => finding[field] === first[field]) ? first[field] : "mixed");

/** Create a menu for `field` of `selection`. A choice that is typed is saved once the typing stops. */
function createFieldMenu(selection, field, options) {
  let timerId;
  const onkeydown = ({ key, target }) => (key === "Escape" ? target.blur() : (target.dataset.isTyping = true));
  const onchange = ({ target }) => {
    clearTimeout(timerId);
    const delayMs = target.dataset.isTyping ? TYPEAHEAD_TIMEOUT_MS : 0;
    timerId = setTimeout(() => editFindings(selection, { [field]: target.value }), delayMs);
  };
  const current = getSharedValue(selection.members, field), name = `${selection.members[0].layer}-${field}`;
  return options.length > 1 && createElement("label", {}, field, createElement("select", { name, onkeydown, onchange },
    [...new Set([current, ...options])].map((value) => createElement("option",
      { value, disabled: !options.includes(value), selected: value === current }, formatName(value)))));
}

function createWearInput(selection) {
  const ratio = getSharedValue(selection.members, "damage_ratio");
  return createElement("label", {}, "wear, %", createElement("input", {
    type: "number", min: 0, max: 100, value: typeof ratio === "number" ? Math.round(100 * ratio) : "",
    onchange: ({ target }) =>
      target.value && target.reportValidity() && editFindings(selection, { damage_ratio: target.value / 100 }),
  }));
}

/** Create the menus of a `selection` of areas. They offer only the values that are valid for every area. */
function createAreaMenus(selection) {
  const intersectChoices = (listChoices) =>
    selection.members.map(listChoices).reduce((shared, choices) => shared.filter((choice) => choices.includes(choice)));
  const getOptions = (area) => {
    const { standard, surface } = area.panel.items.units.find(({ unit }) => unit === area.unit) ?? {};
    return state.distresses[`ASTM ${standard}, ${surface}`] ?? {};
  };
  const listDistresses = (area) => Object.entries(getOptions(area))
    .filter(([, { geometry }]) => (geometry === "line") === (area.length_m != null)).map(([name]) => name);
  return [
    createFieldMenu(selection, "distress", intersectChoices(listDistresses)),
    createFieldMenu(selection, "severity", intersectChoices((area) => getOptions(area)[area.distress]?.severities ?? SEVERITIES)),
  ];
}

/** Create the menus of a `selection` whose members are all in one layer. */
function createFieldControls(selection) {
  const createMenu = (field, options) => createFieldMenu(selection, field, options);
  return createControlRow({
    cracks: () => [createMenu("kind", ["open", "sealed"]),
      createMenu("orientation", ["longitudinal", "transverse"]), createMenu("severity", SEVERITIES)],
    areas: () => createAreaMenus(selection),
    markings: () => [createMenu("category", state.categories), createWearInput(selection)],
  }[selection.members[0].layer]());
}

function createDecisionButtons(selection) {
  const review = getSharedValue(selection.members, "review");
  const createButton = (label, verdict, options) => createElement("button",
    { ariaPressed: !options && review === verdict, onclick: () => editFindings(selection, { verdict }, options) }, label);
  const [label, verdict] = review === "rejected"
    ? ["Accept with its cracks (Shift+A)", "accepted"] : ["Reject with its cracks (Shift+R)", "rejected"];
  return createControlRow(createButton("Accept (A)", "accepted"), createButton("Reject (R)", "rejected"),
    selection.members.some(({ layer }) => layer === "areas") && createButton(label, verdict, { with_cracks: true }));
}

function describeSelection({ panel, members }) {
  const layerGroups = FINDING_LAYERS.flatMap((name) => {
    const findings = members.filter(({ layer }) => layer === name), selection = createSelection(panel, findings);
    if (!selection) return [];
    const [field, unit] = name === "cracks" ? ["length_m", "m"] : ["area_m2", "m²"];
    const total = formatTenths(findings.reduce((sum, finding) => sum + finding[field], 0));
    return [
      createControlRow(createElement("b", {}, `${formatInteger(findings.length)} ${findings.length > 1 ? name : name.slice(0, -1)}, ${total} ${unit}`),
        findings.length < members.length && createElement("button", { onclick: () => panel.selectItem(selection) }, "Only these")),
      createFieldControls(selection),
    ];
  });
  const heading = createElement("h3", {}, `${formatInteger(members.length)} selected`);
  return [heading, createDecisionButtons({ panel, members }), ...layerGroups];
}

function describeExcludedRegion({ panel, paths: [exterior], area_m2: areaM2 }) {
  const points = toLatLngs(exterior).map(([y, x]) => [x, y]);
  const onclick = () => enqueueChange(panel, { subject: "pavement", points, edit: { verdict: "accepted" } });
  return [
    createElement("h3", {}, `Not pavement, ${formatTenths(areaM2)} m²`),
    createControlRow(createElement("button", { onclick }, "Restore as pavement")),
  ];
}

/** Return the detail pane's elements for `item`, with the controls that edit it. */
function describeEditableItem(item) {
  if (item.layer === "selection") return describeSelection(item);
  if (item.layer === "excluded") return describeExcludedRegion(item);
  const [heading, ...details] = describeItem(item), selection = createSelection(item.panel, [item]);
  return [heading, ...(item.id ? [createDecisionButtons(selection), createFieldControls(selection)] : []), ...details];
}
