// Applies each frame from the server to the page in place, and says so when frames stop coming.

const STALE_AFTER_MS = 6000;

// Kept on the window, so that the watchdog outlives the component.
const page = (window.runwatch ??= { tick: null, heard: 0, asOf: "", plotly: null, watchdog: null });

export default function ({ data, parentElement, setTriggerValue }) {
  const root = parentElement.querySelector(".rw");
  if (data.tick !== page.tick) {
    Object.assign(page, { tick: data.tick, heard: performance.now(), asOf: data.asOf, title: data.title });
  }
  page.watchdog ??= setInterval(showStaleness, 500);
  showStaleness();

  root.classList.toggle("paused", data.paused);
  for (const [name, html] of Object.entries(data.html)) {
    const template = document.createElement("template");
    template.innerHTML = html;
    patch(root.querySelector(`[data-part="${name}"]`), template.content);
  }
  root.onclick = root.onkeydown = (event) => {
    const opener = event.target.closest("[data-alert]");
    const pressed = event.type === "click" || (event.key === "Enter" && opener?.tagName !== "BUTTON");
    if (opener && pressed) setTriggerValue("alert", Number(opener.dataset.alert));
  };

  if (!data.figures) return;
  page.plotly ??= loadScript(data.plotly);
  page.plotly.then(() => drawCharts(root, data));
}

// Touches only what differs, which keeps scroll position, selection and tooltips.
function patch(current, wanted) {
  const children = [...wanted.childNodes];
  while (current.childNodes.length > children.length) current.lastChild.remove();
  children.forEach((child, index) => {
    const old = current.childNodes[index];
    if (!old) current.append(child);
    else if (old.nodeName !== child.nodeName) old.replaceWith(child);
    else if (old.nodeType !== Node.ELEMENT_NODE) {
      if (old.nodeValue !== child.nodeValue) old.nodeValue = child.nodeValue;
    } else if (!old.isEqualNode(child)) {
      for (const { name } of [...old.attributes]) if (!child.hasAttribute(name)) old.removeAttribute(name);
      for (const { name, value } of child.attributes) old.setAttribute(name, value);
      patch(old, child);
    }
  });
}

function drawCharts(root, data) {
  for (const [name, figure] of Object.entries(data.figures)) {
    const chart = root.querySelector(`[data-figure="${name}"]`);
    const box = chart.parentElement;
    const size = { width: box.clientWidth, height: box.clientHeight };
    const drawn = JSON.stringify([figure, size, data.paused]);
    if (chart.drawn === drawn) continue;
    chart.drawn = drawn;
    const { data: traces, layout } = structuredClone(figure);
    // A live chart always shows its whole window. A paused one can be dragged to zoom.
    layout.xaxis.fixedrange = !data.paused;
    const em = parseFloat(getComputedStyle(root).fontSize);
    layout.font.size = 0.88 * em;
    layout.margin = { l: 4 * em, r: 1.2 * em, t: 0.5 * em, b: 1.7 * em };
    Plotly.react(chart, traces, { ...layout, ...size }, { displayModeBar: false, showTips: false });
  }
}

function showStaleness() {
  const silentMs = performance.now() - page.heard;
  const stale = silentMs > STALE_AFTER_MS;
  document.documentElement.classList.toggle("rw-is-stale", stale);
  document.title = stale ? "STALE · runwatch" : page.title;
  let notice = document.querySelector(".rw-stale");
  if (!stale) return notice?.remove();
  if (!notice) {
    notice = Object.assign(document.createElement("div"), { className: "rw-stale", role: "alert" });
    notice.append(document.createElement("b"), document.createElement("span"));
    document.body.append(notice);
  }
  const seconds = Math.round(silentMs / 1000);
  const silence = seconds < 120 ? `${seconds} s` : `${Math.floor(seconds / 60)} min`;
  notice.firstChild.textContent = `STALE: no update for ${silence}`;
  notice.lastChild.textContent =
    `This is the page as of ${page.asOf}. The server is down or out of reach, ` +
    "and the run may be going on unwatched.";
}

function loadScript(path) {
  return new Promise((resolve, reject) => {
    const onerror = () => {
      page.plotly = null;
      reject(new Error(`${path} did not load`));
    };
    document.head.append(Object.assign(document.createElement("script"), { src: path, onload: resolve, onerror }));
  });
}
