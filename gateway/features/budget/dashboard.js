import { api, card, h, heading, meta } from "./parts.js";

const count = new Intl.NumberFormat([], { notation: "compact" }).format;
const tokens = (spent) => (spent ? spent.input_tokens + spent.output_tokens : 0);

function sized(element, side, share) {
  element.style[side] = `${100 * share}%`;
  return element;
}

function byDay(title, days, measure, spell) {
  const most = Math.max(...days.map(measure));
  const bar = (day) =>
    sized(h("div.bar", { title: `${day}: ${spell(measure(day))}` }), "height", measure(day) / most);
  const sum = days.reduce((total, day) => total + measure(day), 0);
  const label = `${title}: ${spell(sum)} in all, at most ${spell(most)} a day`;
  return (
    most &&
    card(
      heading(h("strong", {}, title), meta(`${spell(sum)} in all`, `peak ${spell(most)}`)),
      h("div.chart", { role: "img", "aria-label": label }, days.map(bar)),
      heading(meta(days[0]), meta(days.at(-1))),
    )
  );
}

function shares(title, groups) {
  const most = Math.max(...Object.values(groups).map(tokens));
  const share = ([name, spent]) => [
    heading(h("span", {}, name), meta(`${count(tokens(spent))} tokens`, `cost ${spent.dollars}`)),
    sized(h("div.bar.across"), "width", tokens(spent) / most),
  ];
  return card(h("strong", {}, title), Object.entries(groups).map(share));
}

async function usage() {
  const report = await api("usage");
  const title = h("h1", {}, "Usage in the last 30 days");
  if (!Object.keys(report.day).length) return [title, h("p.empty", {}, "No model was used.")];
  return [
    title,
    byDay("Tokens", report.days, (day) => tokens(report.day[day]), count),
    byDay("Cost", report.days, (day) => report.day[day]?.cost ?? 0, (sum) => `$${sum.toFixed(2)}`),
    ["model", "purpose", "person"].map((group) => shares(`By ${group}`, report[group])),
  ];
}

export default [{ title: "Usage", order: 100, views: { usage } }];
