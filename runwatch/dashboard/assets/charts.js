// Plotly figures, redrawn in place. A click on a bar, a mark or a band leads to what it shows.

const NEAR_PX = 12;
const DRAG_PX = 5;

function drawCharts(root) {
  const { paused, shown } = page;
  for (const [name, figure] of Object.entries(shown.figures ?? {})) {
    const chart = root.querySelector(`[data-figure="${name}"]`);
    if (!chart) continue; // the view changed while Plotly was loading
    const box = chart.parentElement;
    const size = { width: box.clientWidth, height: box.clientHeight };
    const drawn = figure + JSON.stringify([size, paused]);
    if (chart.drawn === drawn) continue;
    chart.drawn = drawn;
    const { data: traces, layout } = JSON.parse(figure);
    // A live chart always shows its whole window. A paused one can be dragged to zoom.
    layout.xaxis.fixedrange = !paused;
    const em = parseFloat(getComputedStyle(root).fontSize);
    layout.font.size = 0.88 * em;
    layout.margin = { l: 4 * em, r: 1.2 * em, t: 0.5 * em, b: 1.7 * em };
    Plotly.react(chart, traces, { ...layout, ...size }, { displayModeBar: false, showTips: false });
    chart.onpointerdown = (down) => followClick(chart, down);
  }
}

// Plotly's own click event is lost if the chart is redrawn under the pointer, as a live one often is.
function followClick(chart, down) {
  const href = down.button === 0 && linkAt(chart, down.clientX, down.clientY);
  const release = (up) => Math.hypot(up.clientX - down.clientX, up.clientY - down.clientY) < DRAG_PX && go(href);
  if (href) addEventListener("pointerup", release, { once: true, capture: true });
}

function linkAt(chart, x, y) {
  const drawn = (kind) => [...chart.querySelectorAll(kind)].map((node) => ({ node, box: node.getBoundingClientRect() }));
  const traceOf = ({ node }) => node.closest(".trace").__data__[0].trace;
  const dataOf = (point) => traceOf(point).customdata?.[point.node.__data__.i];
  const isNear = ({ box }) => Math.hypot(box.x + box.width / 2 - x, box.y + box.height / 2 - y) < NEAR_PX;
  const mark = drawn(".scatterlayer .point").findLast(isNear);
  if (mark) return dataOf(mark);

  const area = chart.querySelector(".nsewdrag").getBoundingClientRect();
  if (x < area.left || x > area.right || y < area.top || y > area.bottom) return null;
  const bands = chart.data.find((trace) => trace.type === "heatmap")?.meta;
  if (bands) return bands[Math.min(bands.length - 1, Math.floor((bands.length * (y - area.top)) / area.height))];

  // A bar may be too low to hit, so the nearest in the pointer's column is taken.
  const distance = ({ box }) => Math.max(box.top - y, y - box.bottom, 0);
  const [bar] = drawn(".bars .point")
    .filter((each) => traceOf(each).meta?.href && each.box.left - 1 <= x && x <= each.box.right + 1)
    .sort((a, b) => distance(a) - distance(b));
  if (!bar) return null;
  const [{ href, seconds }, start] = [traceOf(bar).meta, dataOf(bar)];
  return withQuery(href, { from: timeInUrl(start), to: timeInUrl(start + seconds) });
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
