"use strict";

const AXIS = {
  automargin: true,
  gridcolor: "#e9ecf0",
  zeroline: false,
  autotickangles: [0, -90],
  exponentformat: "e",
  minexponent: 5,
  ticklabelstandoff: 4,
};
const LAYOUT = {
  font: { family: getComputedStyle(document.body).fontFamily, size: 12, color: "#1c2430" },
  margin: { l: 10, r: 16, t: 10, b: 10 },
  legend: { orientation: "h", x: 0, y: 1, yanchor: "bottom" },
  hovermode: "closest",
  hoverlabel: { namelength: -1 },
};
// Listed, so that no button that a later Plotly adds can offer to upload a chart.
const CONFIG = { responsive: true, displaylogo: false, modeBarButtons: [["toImage", "autoScale2d", "resetScale2d"]] };
const FEWEST_LOG_TICKS = 3;
const MOST_LOG_TICKS = 6;

// Round ticks between two powers of ten, since Plotly's own overlap on a small chart. In a narrow view, its own will do.
function logTicks([low, high]) {
  const powers = Array.from({ length: Math.ceil(high) - Math.floor(low) + 1 }, (_, at) => Math.floor(low) + at);
  const ticks = [[1, 2, 3, 5, 7], [1, 2, 5], [1, 3], [1]]
    .map((factors) => powers.flatMap((power) => factors.map((factor) => Number(`${factor}e${power}`))))
    .map((all) => all.filter((tick) => 10 ** low <= tick && tick <= 10 ** high))
    .find((inView) => inView.length <= MOST_LOG_TICKS);
  return ticks?.length >= FEWEST_LOG_TICKS
    ? { tickmode: "array", tickvals: ticks, ticktext: ticks.map((tick) => (tick < 1e4 ? `${tick}` : tick.toExponential())) }
    : { tickmode: "auto", tickformat: "~g", minorloglabels: "complete" };
}

async function keepLogTicksInView(chart, names) {
  const retick = (name) => {
    const changes = Object.entries(logTicks(chart.layout[name].range));
    return Plotly.relayout(chart, Object.fromEntries(changes.map(([key, value]) => [`${name}.${key}`, value])));
  };
  for (const name of names) {
    await retick(name);
    chart.on("plotly_relayout", (changes) => {
      if (Object.keys(changes).some((key) => key.startsWith(name) && key.includes("range"))) retick(name);
    });
  }
}

async function drawCharts() {
  for (const source of document.querySelectorAll(".chart + script")) {
    const { data, layout } = JSON.parse(source.textContent);
    const chart = source.previousElementSibling;
    const axes = { xaxis: { ...AXIS, ...layout.xaxis }, yaxis: { ...AXIS, ...layout.yaxis } };
    const logarithmic = Object.keys(axes).filter((name) => axes[name].type === "log" && !axes[name].tickvals);
    // Plotly would take a swipe for a zoom. A tap still reaches it, as a click.
    chart.addEventListener("touchstart", (event) => event.stopPropagation(), { capture: true, passive: true });
    await Plotly.newPlot(chart, data, { ...LAYOUT, ...layout, ...axes }, CONFIG);
    await keepLogTicksInView(chart, logarithmic);
    // Lets the browser show the top of the page while the rest is drawn.
    await new Promise((resume) => setTimeout(resume));
  }
  document.body.classList.add("drawn");
}

// A chart keeps its width on paper, so it is drawn again at the paper's.
function fitToPaper(isPrinting) {
  document.body.classList.toggle("printing", isPrinting);
  for (const chart of document.querySelectorAll(".chart.js-plotly-plot")) {
    const height = parseInt(chart.style.height);
    Plotly.relayout(chart, isPrinting ? { width: chart.clientWidth, height } : { width: null, autosize: true });
  }
}

function stackWideTables() {
  for (const table of document.querySelectorAll("table.wide")) {
    table.classList.remove("stacked");
    table.classList.toggle("stacked", table.offsetWidth > table.parentElement.clientWidth);
  }
}

addEventListener("resize", stackWideTables);
addEventListener("beforeprint", () => fitToPaper(true));
addEventListener("afterprint", () => fitToPaper(false));
stackWideTables();
drawCharts();
