import { api, badge, card, h, heading, meta, when } from "./parts.js";

async function health() {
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

export default [{ title: "Health", order: 90, views: { health } }];
