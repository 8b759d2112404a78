"use strict";

const toLatLngs = (points) => points.flatMap((x, i) => (i % 2 ? [] : [[points[i + 1], x]]));
const toLatLngBounds = ([west, south, east, north]) => L.latLngBounds([south, west], [north, east]);

/**
 * A map in metres, with a detail pane for the selected item.
 *
 * Each overlay has a `title`, the `layers` whose items are selectable, and a `draw` function.
 * Overlays are drawn into map tiles, since one Leaflet object for each of 50,000 cracks would be too slow.
 */
class MapPanel {
  constructor(data, { overlays, legend, describeItem }) {
    Object.assign(this, { bounds: data.bounds, isLocated: data.located, describeItem, items: {}, imagery: new Imagery(data.imagery) });
    for (const name in data.layers) this.items[name] = this.unpackLayer(data.layers, name);
    this.overlays = overlays.map((overlay) => ({ ...overlay, toggle: L.layerGroup() }));

    const mapElement = createElement("div", { className: "map" });
    this.detail = createElement("aside", { className: "detail" });
    this.printElement = createElement("div", { className: "printed-map" });
    this.element = createElement("section", { className: "atlas" },
      !data.located && createElement("h2", {}, "Images with no position"),
      mapElement, this.detail, this.printElement, createLegend(legend, data.located));
    document.getElementById("maps").append(this.element);

    const mapOptions = { crs: L.CRS.Simple, minZoom: -12, maxZoom: 10, zoomSnap: 0.1 };
    this.map = L.map(mapElement, { ...mapOptions, attributionControl: false, fadeAnimation: false });
    this.map.fitBounds(toLatLngBounds(this.bounds));
    for (const { toggle, isHidden } of this.overlays) if (!isHidden) toggle.addTo(this.map);
    this.tiles = L.gridLayer({ minZoom: mapOptions.minZoom });
    this.tiles.createTile = ({ x, y, z }) =>
      this.paintViewport(new Viewport(x * 256 / 2 ** z, -y * 256 / 2 ** z, 256, 256, 2 ** z));
    this.tiles.addTo(this.map);
    this.highlight = L.polyline([], { color: "white", weight: 12, opacity: 0.4, interactive: false }).addTo(this.map);
    const toggles = Object.fromEntries(this.overlays.map(({ title, toggle }) => [title, toggle]));
    L.control.layers(null, toggles, { collapsed: matchMedia("(max-width: 36rem)").matches }).addTo(this.map);
    L.control.scale({ imperial: false }).addTo(this.map);
    this.map.on("overlayadd overlayremove", () => this.redraw());
    this.onClick = (x, y) => this.selectItem(this.findItemAt(x, y));
    this.map.on("click", ({ latlng }) => this.onClick(latlng.lng, latlng.lat));
    addEventListener("beforeprint", () => this.renderForPrint());
  }

  unpackLayer(layers, name) {
    return unpackLayer(layers[name], { layer: name, panel: this });
  }

  get visibleOverlays() {
    return this.overlays.filter(({ toggle }) => this.map.hasLayer(toggle));
  }

  paintViewport(viewport) {
    return this.imagery.paintViewport(viewport, () => this.visibleOverlays.forEach(({ draw }) => draw(viewport, this.items)));
  }

  /** Re-add the tile layer, because Leaflet's `redraw` drops its tiles at a fractional zoom. */
  redraw() {
    this.tiles.remove().addTo(this.map);
  }

  /** Return the nearest line or the containing area at (`x`, `y`), from the topmost visible layer that has one. */
  findItemAt(x, y) {
    const toleranceM = 7 / 2 ** this.map.getZoom();
    for (const name of this.visibleOverlays.flatMap(({ layers }) => layers).reverse()) {
      const candidates = filterByBounds(this.items[name], [x, y, x, y], toleranceM).map((item) =>
        [computeDistance(item, x, y), item]);
      const [distance, item] = candidates.sort((a, b) => a[0] - b[0])[0] ?? [];
      if (distance <= toleranceM) return item;
    }
  }

  selectItem(item) {
    this.selectedItem = item;
    this.highlight.setLatLngs(item?.paths.map(toLatLngs) ?? []);
    const hint = createElement("p", { className: "note" }, "Click on the map, or on a row of a table.");
    this.detail.replaceChildren(...(item ? this.describeItem(item) : [hint]));
  }

  goTo(item) {
    this.map.fitBounds(toLatLngBounds(item.box), { maxZoom: 7.5, padding: [30, 30], animate: false });
    this.element.scrollIntoView({ block: "nearest" });
    this.selectItem(item);
  }

  /** Render a separate canvas with a scale bar for printing, since the page size differs from the screen's. */
  renderForPrint() {
    const [west, south, east, north] = this.bounds, [width, height] = [900, 640];
    const scale = 0.95 * Math.min(width / (east - west), height / (north - south));
    const viewport = Viewport.fromCentre([(west + east) / 2, (south + north) / 2], width, height, scale);
    this.paintViewport(viewport).style.width = "100%";
    const metres = 10 ** Math.floor(Math.log10(300 / scale));
    viewport.context.fillStyle = "white";
    viewport.context.fillRect(12, height - 16, metres * scale, 3);
    Object.assign(viewport.context, { font: "13px system-ui, sans-serif", textAlign: "left" });
    viewport.context.fillText(`${metres} m`, 12, height - 22);
    this.printElement.replaceChildren(viewport.canvas);
  }
}

function computeDistance(item, x, y) {
  let minDistance = Infinity, isInside = false;
  for (const points of item.paths) {
    for (let i = 0; i < points.length; i += 2) {
      const [a, b] = [Math.max(i - 2, 0), i].map((index) => L.point(points[index], points[index + 1]));
      minDistance = Math.min(minDistance, L.LineUtil.pointToSegmentDistance(L.point(x, y), a, b));
      if (a.y > y !== b.y > y && x < a.x + ((y - a.y) / (b.y - a.y)) * (b.x - a.x)) isInside = !isInside;
    }
  }
  return isInside && item.area_m2 != null ? 0 : minDistance;
}

function createLegend(groups, located) {
  const entries = Object.entries(groups).map(([title, styles]) =>
    createElement("span", {}, createElement("b", {}, title), styles.flatMap((style) =>
      [createElement("span", {}, createSwatch(style), style.replace(/^wear-(.*)/, "$1 %").replaceAll("-", " ")), " "])));
  return createElement("div", { className: "legend" }, entries, located && createElement("b", {}, "North is up"));
}

const getStyleRange = (first, last) => {
  const names = Object.keys(palette);
  return names.slice(names.indexOf(first), names.indexOf(last) + 1);
};
