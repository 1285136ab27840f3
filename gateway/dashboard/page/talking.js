import { acting, api, button, cards, go, h, line, linked, meta } from "./parts.js";
import { oneField, route, row, tell, when } from "./parts.js";

const BUSY_MS = 300;
const IDLE_MS = 3000;

export async function chat() {
  const lines = h("div.lines");
  const live = h("div.bubble.assistant.live", { hidden: true });
  const log = h("div.log", { role: "log" }, lines, live);
  const field = h("textarea", { rows: 1, placeholder: "Message", "aria-label": "Message" });
  const stop = button("Stop", () => send("/stop"));
  let shown, timer;

  function show(now) {
    const atEnd = log.scrollHeight - log.scrollTop - log.clientHeight < 80;
    if (shown !== (shown = JSON.stringify(now.lines))) {
      const buttons = now.lines.at(-1)?.buttons ?? [];
      const choices = row(buttons.map((choice) => button(choice.label, () => send(choice.value))));
      lines.replaceChildren(h("div.lines", {}, cards(now.lines, line, "Say hello, or /help."), choices));
    }
    live.hidden = stop.hidden = now.state !== "working";
    live.textContent = now.live || "…";
    if (atEnd) log.scrollTo(0, log.scrollHeight);
    lookIn(now.state === "working" ? BUSY_MS : IDLE_MS);
  }

  function lookIn(milliseconds) {
    clearTimeout(timer);
    const failed = (error) => (tell(error.message), lookIn(IDLE_MS));
    timer = setTimeout(() => log.isConnected && api("chat").then(show, failed), milliseconds);
  }

  async function send(text) {
    await api("chat.send", { text });
    if (field.value === text) field.value = "";
    log.scrollTo(0, log.scrollHeight);
    lookIn(0);
    return false;
  }

  const submit = acting(() => send(field.value));
  const form = h("form.row", { submit }, field, stop, h("button.main", {}, "Send"));
  field.addEventListener("keydown", (event) => {
    if (event.key !== "Enter" || event.shiftKey || event.isComposing) return;
    event.preventDefault();
    form.querySelector(".main").click();
  });
  show(await api("chat"));
  return [log, form];
}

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

export async function conversations({ query = "", page = 0 }) {
  const search = (typed) => go("conversations", { query: typed });
  const top = [h("h1", {}, "Conversations"), oneField("Search", "Search", search, query)];
  if (query.trim()) return [top, cards(await api("search", { query }), hit, "Nothing found.")];
  const { items, more } = await api("conversations", { page });
  const item = ({ id, name, kind, at }) =>
    linked(route("conversation", { id }), h("p", {}, name), meta(kind, when(at)));
  return [top, cards(items, item, "There are none yet."), pages("conversations", {}, +page, more)];
}

export async function conversation(asked) {
  const { id, title, lines, page, more } = await api("conversation", asked);
  return [
    h("h1", {}, title ?? `Conversation ${id}`),
    lines.length && meta(when(lines[0].time)),
    h("div.lines", {}, lines.map(line)),
    pages("conversation", { id }, page, more),
  ];
}
