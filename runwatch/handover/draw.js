// Whatever makes a picture of the page waits for `drawn`.
window.drawn = Promise.all(
  [...document.querySelectorAll(".plot")].map(async (place) => {
    const { data, layout } = JSON.parse(place.dataset.figure);
    await Plotly.newPlot(place, data, layout, { staticPlot: true });
  }),
);
