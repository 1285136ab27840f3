import { api, cards, go, h, line, linked, meta, oneField, route, row, when } from "./parts.js";

const pages = (view, asked, page, more) =>
  row(
    page > 0 && h("a", { href: route(view, { ...asked, page: page - 1 }) }, "← Previous"),
    more && h("a", { href: route(view, { ...asked, page: page + 1 }) }, "Next →"),
  );

function hit(found) {
  const [kind, id] = found.ref.split(":");
  const href = { entry: route("conversation", { entry: id }), note: route("note", { id }) }[kind];
  return linked(href ?? false, h("p", {}, found.text), meta(found.file ?? found.role, when(found.at)));
}

async function conversations({ query = "", page = 0 }) {
  const search = (typed) => go("conversations", { query: typed });
  const top = [h("h1", {}, "Conversations"), oneField("Search", "Search", search, query)];
  if (query.trim()) return [top, cards(await api("search", { query }), hit, "Nothing found.")];
  const { items, more } = await api("conversations", { page });
  const item = ({ id, name, kind, at }) =>
    linked(route("conversation", { id }), h("p", {}, name), meta(kind, when(at)));
  return [top, cards(items, item, "There are none yet."), pages("conversations", {}, +page, more)];
}

async function conversation(asked) {
  const { id, title, lines, page, more } = await api("conversation", asked);
  return [
    h("h1", {}, title ?? `Conversation ${id}`),
    lines.length && meta(when(lines[0].time)),
    h("div.lines", {}, lines.map(line)),
    pages("conversation", { id }, page, more),
  ];
}

export default [{ title: "Conversations", order: 10, views: { conversations, conversation } }];
