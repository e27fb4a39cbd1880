// Plotly figures, redrawn in place. A click on a bar, a mark or a band leads to what it shows.

const NEAR_PX = 12;

function drawCharts(root, data) {
  for (const [name, figure] of Object.entries(data.figures)) {
    const chart = root.querySelector(`[data-figure="${name}"]`);
    if (!chart) continue; // the view changed while Plotly was loading
    const box = chart.parentElement;
    const size = { width: box.clientWidth, height: box.clientHeight };
    const drawn = JSON.stringify([figure, size, data.paused]);
    if (chart.drawn === drawn) continue;
    const isNew = !chart.drawn;
    chart.drawn = drawn;
    const { data: traces, layout } = structuredClone(figure);
    // A live chart always shows its whole window. A paused one can be dragged to zoom.
    layout.xaxis.fixedrange = !data.paused;
    const em = parseFloat(getComputedStyle(root).fontSize);
    layout.font.size = 0.88 * em;
    layout.margin = { l: 4 * em, r: 1.2 * em, t: 0.5 * em, b: 1.7 * em };
    Plotly.react(chart, traces, { ...layout, ...size }, { displayModeBar: false, showTips: false });
    if (isNew) chart.on("plotly_click", (click) => followClick(chart, click));
  }
}

function followClick(chart, { points, event }) {
  const isUnder = (mark) => {
    const box = mark.getBoundingClientRect();
    const [x, y] = [box.left + box.width / 2, box.top + box.height / 2];
    return Math.hypot(x - event.clientX, y - event.clientY) < NEAR_PX;
  };
  const mark = [...chart.querySelectorAll(".scatterlayer .point")].findLast(isUnder);
  if (mark) return go(mark.__data__.data);
  const band = points.find((point) => point.data.type === "heatmap");
  if (band) return go(band.data.meta[band.pointIndex[0]]);

  // Every bar in the stack is among the points, so the pointer's height tells which was meant.
  const bars = points.filter((point) => point.data.meta?.href).sort((a, b) => a.curveNumber - b.curveNumber);
  if (!bars.length) return;
  const area = chart.querySelector(".nsewdrag").getBoundingClientRect();
  let height = (chart.layout.yaxis.range[1] * (area.bottom - event.clientY)) / area.height;
  const bar = bars.find((point) => (height -= point.y) <= 0) ?? bars.at(-1);
  const { href, seconds } = bar.data.meta;
  go(withQuery(href, { from: timeInUrl(bar.customdata), to: timeInUrl(bar.customdata + seconds) }));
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
