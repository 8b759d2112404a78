"use strict";

// The tints of markings/wear/overlay.py.
const WEAR_COLOURS = { intact: "#00c846", worn: "#f01414", density: "#c4ccd4", text: "#5d6770" };

function createSvgElement(tag, attributes, ...children) {
  const element = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const name in attributes) element.setAttribute(name, attributes[name]);
  element.append(...children);
  return element;
}

function createWearKey(entries) {
  return createElement("p", { className: "note wear-key" }, entries.map(([background, label]) =>
    createElement("span", { style: "display: inline-block; margin-right: .6rem" },
      createElement("span", { className: "key", style: `background: ${background}` }), label)));
}

/** Return the crop of marking `item` beside its wear overlay, oriented as the map is, and their key. */
function createWearPictures(item) {
  const overlay = createWearOverlay(item), { src: source, alt } = overlay;
  const key = createWearKey([[WEAR_COLOURS.intact, "Sound paint"], [WEAR_COLOURS.worn, "Paint lost"],
    ["#8b8f94", "Untinted: not rated"]]);
  if (!item.picture_axes) return [overlay, key];
  // The crop's top and left edges in metres, with y downwards as on the screen.
  const [[a, b], [c, d]] = item.picture_axes.map(([east, north]) => [east, -north]);
  const size = Math.max(Math.abs(a) + Math.abs(c), Math.abs(b) + Math.abs(d));
  const transform = `translate(50 50) scale(${100 / size}) matrix(${a} ${b} ${c} ${d} 0 0) translate(-0.5 -0.5)`;
  const createLabel = (x, y, anchor, content) =>
    createSvgElement("text", { x, y, "font-size": 8, "text-anchor": anchor, fill: "white" }, content);
  // The stored picture holds the crop above its overlay.
  const halves = [0, 1].map((row) => createSvgElement("svg",
    { viewBox: "0 0 100 100", role: "img", "aria-label": row ? alt : "The marking", style: "background: #24282e" },
    createSvgElement("g", { transform },
      createSvgElement("svg", { width: 1, height: 1, viewBox: `0 ${row} 1 1` },
        createSvgElement("image", { href: source, width: 1, height: 2, preserveAspectRatio: "none" }))),
    row ? createLabel(97, 97, "end", `${formatTenths(size)} m across`) : createLabel(3, 9, "start", item.panel.isLocated ? "↑ N" : "")));
  return [createElement("div", { className: "crops" }, halves), key];
}

/** Return the plot of a marking's pixel levels, with its key and caption. */
function createWearPlot({ percent_of_peak: estimate, peak, components, threshold, axis }) {
  const isReferenced = axis !== "Grey level";
  const formatPoints = (heights) => heights.map((height, level) => `${level},${105 - height}`).join(" ");
  const gaussians = components.map(([weight, mean, sigma]) => estimate.map((_, level) =>
    (100 / peak) * weight * Math.exp(-(((level - mean) / sigma) ** 2) / 2) / (sigma * Math.sqrt(2 * Math.PI)) || 0));
  const createTickLabel = (x, anchor, content) =>
    createSvgElement("text", { x, y: 117, "font-size": 9, "text-anchor": anchor, fill: WEAR_COLOURS.text }, content);
  // A grey-level method can be set to count either class as wear.
  const colours = isReferenced ? [WEAR_COLOURS.worn, WEAR_COLOURS.intact] : ["#2f6fd0", "#e08a00"];
  const names = isReferenced ? ["Bare pavement", "Paint"] : ["Darker class", "Lighter class"];
  const plot = createSvgElement("svg", { viewBox: "-4 0 264 122", role: "img", "aria-label": "Pixels by brightness" },
    createSvgElement("polygon", { points: `0,105 ${formatPoints(estimate)} 255,105`, fill: WEAR_COLOURS.density }),
    ...gaussians.map((heights, index) =>
      createSvgElement("polyline", { points: formatPoints(heights), fill: "none", stroke: colours[index] })),
    createSvgElement("line", { x1: threshold, x2: threshold, y1: 2, y2: 105, stroke: "black", "stroke-dasharray": "3 2" }),
    ...(isReferenced
      ? [createTickLabel(components[0][1], "middle", "like the pavement"), createTickLabel(255, "end", "stands out from it")]
      : [createTickLabel(0, "start", "black"), createTickLabel(255, "end", "white")]));
  const key = createWearKey([[WEAR_COLOURS.density, "Pixels of the marking"],
    ...names.map((name, index) => [colours[index], `${name}, fitted`]),
    ["repeating-linear-gradient(black 0 2px, white 2px 4px)", "Threshold"]]);
  const caption = isReferenced
    ? "Each pixel of the marking is compared with the pavement beside it. Those left of the threshold look like " +
      "pavement, so their paint is lost. Wear is their share of the marking."
    : "The threshold divides the marking's pixels by grey level. Wear is the share on the worn side of it.";
  return [plot, key, createElement("p", { className: "note" }, caption)];
}
