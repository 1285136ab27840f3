import { api, badge, button, card, cards, h, heading, meta, row, when } from "./parts.js";

const ANSWERS = {
  "Approve once": "/approve #",
  "For this conversation": "/approve # conversation",
  Always: "/approve # always",
  Deny: "/deny #",
};
const count = new Intl.NumberFormat([], { notation: "compact" }).format;
const tokens = (spent) => (spent ? spent.input_tokens + spent.output_tokens : 0);

function job({ id, name, state, prompt, script, deliver, grants, next_run, runs, ...rest }) {
  const change = (to) => () => api("job.change", { id, change: to });
  const run = ({ at, state, delivery, text }) =>
    h(
      "details.tool",
      {},
      h("summary", {}, when(at), " ", badge(state), ` delivery: ${delivery}`),
      h("pre", {}, text),
    );
  return card(
    heading(h("strong", {}, name), badge(state)),
    h("p", {}, prompt),
    script && h("pre", {}, script),
    meta(rest.when, next_run && `next ${when(next_run)}`, `to ${deliver.join(", ")}`, ...grants),
    runs.map(run),
    row(
      state === "paused" ? button("Resume", change("resume")) : button("Pause", change("pause")),
      button("Run now", change("run")),
      button("Remove", () => confirm(`Remove ${name}?`) && change("remove")(), "danger"),
    ),
  );
}

export async function jobs() {
  return [h("h1", {}, "Jobs"), cards(await api("jobs"), job, "There are none. Ask for one in the chat.")];
}

async function answer(id, words) {
  await api("chat.send", { text: words.replace("#", id) });
  for (let look = 0; look < 25; look++) {
    if (!(await api("approvals")).waiting.some((question) => question.id === id)) return;
    await new Promise((resolve) => setTimeout(resolve, 200));
  }
}

export async function approvals() {
  const { waiting, grants } = await api("approvals");
  const question = ({ id, tool, reason, preview, rules, wider, expires_at }) =>
    card(
      heading(h("strong", {}, tool), badge("asking")),
      h("p", {}, `It asks because ${reason}.`),
      h("pre", {}, preview),
      meta(
        `“Always” grants ${rules.join(", ")}`,
        wider && `“For this conversation” adds ${wider}`,
        `expires ${when(expires_at)}`,
      ),
      row(Object.entries(ANSWERS).map(([label, words]) => button(label, () => answer(id, words)))),
    );
  const grant = ({ id, rule, name, scope, at }) =>
    card(
      heading(h("code", {}, rule), button("Revoke", () => api("grant.revoke", { id }), "danger")),
      meta(name, scope, when(at)),
    );
  return [
    h("h1", {}, "Approvals"),
    cards(waiting, question, "Nothing is waiting for you."),
    h("h2", {}, "Standing grants"),
    cards(grants, grant, "There are none."),
  ];
}

export async function people() {
  const { known, asking } = await api("people");
  const change = (label, to, who) => button(label, () => api("person.change", { change: to, who }));
  const stranger = ({ name, account, code }) =>
    card(heading(h("strong", {}, name), change("Let in", "approve", code)), meta(account, code));
  function person({ person, name, role, account, through, access }) {
    const other = role === "guest" ? "member" : "guest";
    const changes = access
      ? [change(`Make a ${other}`, other, person), change("Lock out", "remove", person)]
      : change("Let back in", "readmit", account);
    return card(
      heading(h("strong", {}, name || account), badge(access ? role : "locked out")),
      heading(meta(account, through), person && role !== "owner" && row(changes)),
    );
  }
  return [
    h("h1", {}, "People"),
    cards(known, person, "Nobody but you, here, has access."),
    asking.length && [h("h2", {}, "Asking to be let in"), asking.map(stranger)],
  ];
}

export async function health() {
  const { daemon, model } = await api("health");
  const connector = ({ name, state, waiting, undeliverable, last_error }) =>
    card(
      heading(h("strong", {}, name), badge(state)),
      meta(`${waiting} replies waiting`, `${undeliverable} undeliverable`),
      last_error && h("p", {}, `Last error: ${last_error}`),
    );
  return [
    h("h1", {}, "Health"),
    card(
      heading(h("strong", {}, "Gateway"), badge(daemon ? "running" : "stopped")),
      daemon
        ? meta(`Keryx ${daemon.version}`, model, `since ${when(daemon.started)}`)
        : h("p", {}, "Start it with ", h("code", {}, "keryx gateway start"), "."),
    ),
    daemon?.connectors.map(connector),
  ];
}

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

export async function usage() {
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
