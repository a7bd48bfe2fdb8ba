// Ties the views to the moment that is chosen on the timeline.

const LINES_SHOWN = 8;

function row(className, ...cells) {
  return element("tr", className, ...cells.map(([kind, ...content]) => element("td", kind, ...content)));
}

function showReadout(job, point) {
  const figure = (className, name, bytes) => row(className, ["name", ...name], ["number", size(bytes)]);
  byId("readout").replaceChildren(
    element("p", "", element("b", "", job.when(point))),
    shortPlace("p", "path", job.place(job.points.stack[point])),
    element("table", "",
      ...[...job.stacked].reverse().map((category) =>
        figure(category.bytes[point] ? "" : "absent", [swatch(category), category.name], category.bytes[point])),
      figure("sum", ["allocated"], job.allocated[point]),
      figure("", [swatch({ key: "rule", name: "cache" }), "cache"], job.points.reserved[point] - job.allocated[point]),
      figure("sum", ["reserved"], job.points.reserved[point])));
}

function showLines(job, blocks) {
  const rows = job.holders(blocks).slice(0, LINES_SHOWN).map((line) =>
    row("", ["number", size(line.bytes)], ["", swatch(line.category)], ["wide", shortPlace("span", "path", line.place)]));
  byId("lines").replaceChildren(element("p", "note", "Lines that hold most"), element("table", "", ...rows));
}

function startCharts(devices) {
  const flame = new Flame(byId("flame"), byId("flame-detail"));
  const map = new SegmentMap(byId("segments"), byId("segments-moment"), byId("segments-detail"));
  const framesButton = byId("all-frames");
  const allFrames = () => framesButton.getAttribute("aria-pressed") === "true";
  const timeline = new Timeline(byId("timeline"), (point) => {
    const { job } = timeline;
    const blocks = job.blocksAt(point);
    const thinned = job.moments.length < job.x.length;
    byId("flame-moment").textContent = `${job.when(point)}: ${size(job.allocated[point])}.` +
      (thinned ? ` The run is long, so the page has the blocks of ${counted(job.moments.length, "moment")}.` : "");
    showReadout(job, point);
    showLines(job, blocks);
    flame.show(job, blocks, allFrames());
    byId("segments-card").hidden = job.segments.length === 0;
    map.show(job, point, blocks);
  });

  const tabs = devices.map((device) => element("button", "", device.name));
  const open = (index) => {
    tabs.forEach((tab, at) => tab.setAttribute("aria-pressed", at === index));
    byId("to-failure").hidden = !devices[index].ran_out;
    const job = new Recording(devices[index]);
    byId("phases").hidden = !job.hasPhases;
    timeline.show(job);
  };
  tabs.forEach((tab, index) => tab.addEventListener("click", () => open(index)));
  if (tabs.length > 1) byId("devices").append(...tabs);
  const actions = {
    "to-peak": () => timeline.choose(timeline.job.data.peak),
    "to-failure": () => timeline.choose(timeline.job.data.critical),
    "zoom-in": () => timeline.zoom(0.5),
    "zoom-out": () => timeline.zoom(2),
    "zoom-reset": () => timeline.zoom(Infinity),
    "all-frames": () => {
      framesButton.setAttribute("aria-pressed", !allFrames());
      timeline.choose(timeline.point);
    },
  };
  for (const [id, action] of Object.entries(actions)) byId(id).addEventListener("click", action);
  open(0);
  return () => {
    timeline.draw();
    map.draw();
  };
}

function start() {
  const root = document.documentElement;
  const prefersDark = matchMedia("(prefers-color-scheme: dark)");
  let redraw = () => {};
  const setTheme = (dark) => {
    root.dataset.theme = dark ? "dark" : "light";
    byId("theme").textContent = dark ? "Light theme" : "Dark theme";
    redraw();
  };
  setTheme(prefersDark.matches);
  prefersDark.addEventListener("change", () => setTheme(prefersDark.matches));
  byId("theme").addEventListener("click", () => setTheme(root.dataset.theme !== "dark"));
  const devices = JSON.parse(byId("data").textContent);
  if (devices.length) redraw = startCharts(devices);
  addEventListener("resize", redraw);
}

start();
