// Names from the recording only ever reach the page as text nodes or canvas text.

const byId = (id) => document.getElementById(id);
const clamp = (value, low, high) => Math.max(low, Math.min(high, value));
const counted = (count, noun) => `${count.toLocaleString("en")} ${noun}${count === 1 ? "" : "s"}`;
const UNITS = [["TiB", 2 ** 40], ["GiB", 2 ** 30], ["MiB", 2 ** 20], ["KiB", 2 ** 10]];
// Ties go to the even digit, as in the terminal.
const DECIMALS = [0, 1, 2].map((digits) => new Intl.NumberFormat("en", {
  minimumFractionDigits: digits, maximumFractionDigits: digits, roundingMode: "halfEven", useGrouping: false,
}));

function size(bytes) {
  const [unit, scale] = UNITS.find(([, scale]) => bytes >= scale) ?? [];
  return unit ? `${DECIMALS[scale >= 2 ** 30 ? 2 : 1].format(bytes / scale)} ${unit}` : `${bytes} B`;
}

/** A line by the end of its path, with the whole of it on hovering. */
function shortPlace(name, className, place) {
  const parts = place.split(/[\\/]/);
  const tail = parts.slice(-2).join("/");
  const made = element(name, className, place.length <= 34 ? place : `…/${tail.length <= 32 ? tail : parts.at(-1)}`);
  made.title = place;
  return made;
}

function element(name, className, ...children) {
  const made = document.createElement(name);
  made.className = className;
  made.append(...children);
  return made;
}

function swatch(category) {
  const made = element("span", "swatch");
  made.style.background = `var(--${category.key})`;
  made.title = category.name;
  return made;
}

/** The first index of a sorted array whose value is at least `value`. */
function lowerBound(values, value) {
  let [low, high] = [0, values.length];
  while (low < high) {
    const middle = (low + high) >> 1;
    if (values[middle] < value) low = middle + 1;
    else high = middle;
  }
  return low;
}

/** Clears a canvas at the screen's resolution. `colour` reads the theme. */
function surface(canvas) {
  const { clientWidth: width, clientHeight: height } = canvas;
  canvas.width = width * devicePixelRatio;
  canvas.height = height * devicePixelRatio;
  const pen = canvas.getContext("2d");
  pen.scale(devicePixelRatio, devicePixelRatio);
  const style = getComputedStyle(canvas);
  pen.font = `12px ${style.fontFamily}`;
  return { pen, width, height, colour: (name) => style.getPropertyValue(`--${name}`) };
}

function showTip(event, text) {
  const tip = byId("tip");
  tip.hidden = !text;
  if (!text) return;
  tip.textContent = text;
  const fitsRight = event.clientX + tip.offsetWidth + 28 < innerWidth;
  tip.style.left = `${fitsRight ? event.clientX + 14 : Math.max(0, event.clientX - 14 - tip.offsetWidth)}px`;
  tip.style.top = `${Math.min(event.clientY + 16, innerHeight - tip.offsetHeight - 4)}px`;
}

/** `actions` maps a key's name to what it does. */
function onKeys(target, actions) {
  target.addEventListener("keydown", (event) => {
    const action = actions[event.key];
    if (action && !event.ctrlKey && !event.metaKey && !event.altKey) {
      event.preventDefault();
      action(event);
    }
  });
}

function describeSlider(slider, value, most, text) {
  slider.setAttribute("aria-valuemin", 0);
  slider.setAttribute("aria-valuemax", most);
  slider.setAttribute("aria-valuenow", value);
  slider.setAttribute("aria-valuetext", text);
}
