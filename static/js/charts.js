// Draws each [data-chart]: {x, series: [{label, values, colour, dash}], time, unit}.

const dark = matchMedia("(prefers-color-scheme: dark)");
const drawn = new Map();

function draw(element) {
  const { x, series, time = false, unit } = JSON.parse(element.dataset.chart);
  const colours = dark.matches
    ? ["#5ccfc0", "#f0c674", "#a4b0ac", "#c9a0f5", "#ff9aa2", "#82b7ff"]
    : ["#0d6b64", "#b36b00", "#7b8683", "#7a3fb8", "#c2334d", "#1f62c4"];
  const grid = { stroke: dark.matches ? "#2b3231" : "#e8ecea", width: 1 };
  const axis = { stroke: dark.matches ? "#a4b0ac" : "#56615e", grid, ticks: grid };
  const wholeSteps = time || unit ? {} : { size: 30, incrs: [1, 10, 100, 1e3, 1e4, 1e5].flatMap((n) => [n, 2 * n, 5 * n]) };
  const lines = series.map(({ label, values, colour, dash = 0 }, i) => ({
    label,
    stroke: colours[colour ?? i],
    dash: [[], [8, 5], [2, 4]][dash],
    width: 1.5,
    spanGaps: true,
    points: { show: values.filter((value) => value !== null).length < 15, fill: colours[colour ?? i] },
  }));
  const options = {
    width: element.clientWidth,
    height: 200,
    scales: { x: { time } },
    axes: [{ ...axis, ...wholeSteps }, { ...axis, size: 60 }],
    series: [{ label: unit ?? (time ? "time" : "step") }, ...lines],
  };
  drawn.set(element, new uPlot(options, [x, ...series.map((each) => each.values)], element));
}

function drawAll() {
  for (const chart of drawn.values()) chart.destroy();
  drawn.clear();
  document.querySelectorAll("[data-chart]").forEach(draw);
}

drawAll();
document.addEventListener("htmx:afterSwap", drawAll);
addEventListener("resize", drawAll);
dark.addEventListener("change", drawAll);
