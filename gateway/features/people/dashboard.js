import { api, badge, button, card, cards, h, heading, meta, row } from "./parts.js";

async function people() {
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

export default [{ title: "People", order: 80, views: { people } }];
