// What every view is made of. Text becomes text nodes: nothing here parses HTML.

export class Locked extends Error {}

export async function api(action, asked = {}) {
  const response = await fetch(`api/${action}`, {
    method: "POST",
    headers: { Authorization: `Bearer ${sessionStorage.token ?? ""}` },
    body: JSON.stringify(asked),
  }).catch(() => {
    throw new Error("Cannot reach Keryx. Is `keryx dashboard` still running?");
  });
  const body = await response.json();
  if (!response.ok) throw new (response.status === 401 ? Locked : Error)(body.error);
  return body;
}

/** An element, from "tag.class", attributes or handlers, and children. */
export function h(name, attributes = {}, ...children) {
  const [tag, ...classes] = name.split(".");
  const element = document.createElement(tag);
  if (classes.length) element.classList.add(...classes);
  for (const [key, value] of Object.entries(attributes)) {
    if (typeof value === "function") element.addEventListener(key, value);
    else if (value !== false) element.setAttribute(key, value);
  }
  element.append(...children.flat(Infinity).filter(Boolean));
  return element;
}

export function tell(text) {
  const notice = document.querySelector("#notice");
  notice.textContent = text;
  notice.hidden = !text;
}

export const refresh = () => dispatchEvent(new Event("hashchange"));

export const route = (view, values = {}) => `#${view}?${new URLSearchParams(values)}`;

/** Runs an action. Unless it returns false, the view is then drawn afresh. */
export function acting(action) {
  return async (event) => {
    event.preventDefault();
    const control = event.submitter ?? event.currentTarget;
    control.disabled = true;
    try {
      if ((await action()) !== false) refresh();
    } catch (error) {
      tell(error.message);
    } finally {
      control.disabled = false;
    }
  };
}

export const button = (label, action, kind = "plain") =>
  h(`button.${kind}`, { type: "button", click: acting(action) }, label);

export function oneField(label, verb, action, value = "") {
  const field = h("input", { placeholder: label, "aria-label": label, value });
  return h("form.row", { submit: acting(() => action(field.value)) }, field, h("button", {}, verb));
}

export const go = (...where) => ((location.hash = route(...where)), false);

export const when = (time) =>
  new Date(typeof time === "number" ? time * 1000 : time).toLocaleString([], {
    dateStyle: "medium",
    timeStyle: "short",
  });

export const meta = (...parts) => h("p.meta", {}, parts.filter(Boolean).join(" · "));

const TONES = {
  good: ["connected", "active", "ok", "current", "pinned", "running"],
  bad: ["failed", "stopped", "reconnecting", "locked out", "error", "refused"],
  warm: ["proposed", "paused", "connecting", "inactive", "asking"],
};

export function badge(text) {
  const tone = Object.keys(TONES).find((name) => TONES[name].includes(text)) ?? "plain";
  return h(`span.badge.${tone}`, {}, text);
}

export const heading = (...parts) => h("div.heading", {}, parts);

export const card = (...children) => h("article.card", {}, children);

export const row = (...children) => h("div.row", {}, children);

export const cards = (items, draw, none) => (items.length ? items.map(draw) : h("p.empty", {}, none));

export const linked = (href, ...children) => h("a.card", { href }, children);

const MARKS = { "+": "ins", "-": "del" };

export const diff = (lines) =>
  h("pre.diff", {}, lines.filter(Boolean).map((text) => h(MARKS[text[0]] ?? "span", {}, text)));

const node = (part) =>
  typeof part === "string" ? part : h(part[0], part[1], part.slice(2).map(node));

export function line(said) {
  const fold = (title, text) => h("details.tool", {}, h("summary", {}, title), h("pre", {}, text));
  if (said.role === "tool") return fold([`${said.tool} answered `, badge(said.status)], said.text);
  const calls = (said.calls ?? []).map((call) =>
    fold([h("code", {}, call.name), " ", call.arguments.slice(0, 120)], call.arguments),
  );
  const title = said.time ? when(said.time) : false;
  const bubble = h(
    `div.bubble.${said.role}${said.found ? ".found" : ""}`,
    { title },
    said.label && meta(said.label),
    said.quoted && h("blockquote", {}, said.quoted),
    said.prose ? said.prose.map(node) : said.text,
  );
  return [(said.text || said.quoted) && bubble, calls];
}
