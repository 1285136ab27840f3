import { api, badge, button, card, cards, h, heading, meta, row, when } from "./parts.js";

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

async function jobs() {
  return [h("h1", {}, "Jobs"), cards(await api("jobs"), job, "There are none. Ask for one in the chat.")];
}

export default [{ title: "Jobs", order: 60, views: { jobs } }];
