import { Locked, api, h, oneField, tell } from "./parts.js";
import chat from "./chat.js";
import features from "./features.js";
import healthPage from "./health.js";

const SECTIONS = [chat, healthPage, ...features].flat().sort((a, b) => a.order - b.order);
const VIEWS = Object.assign({}, ...SECTIONS.map((section) => section.views));
let drawings = 0;
let shown;

function drawNavigation(view, approvals) {
  const links = SECTIONS.map(({ title, views }) =>
    h(
      "a",
      { href: `#${Object.keys(views)[0]}`, "aria-current": view in views && "page" },
      title,
      title === "Approvals" && approvals && h("span.badge.warm", {}, String(approvals)),
    ),
  );
  document.querySelector("nav").replaceChildren(h("strong", {}, "Keryx"), ...links);
  document.querySelector("[aria-current]")?.scrollIntoView({ block: "nearest", inline: "center" });
}

function unlock() {
  const remember = (typed) => void (sessionStorage.token = typed.trim().split("#token=").pop());
  return [
    h("h1", {}, "Locked"),
    h("p", {}, "Open the link that ", h("code", {}, "keryx dashboard"), " printed, or paste it."),
    oneField("Link or token", "Open", remember),
  ];
}

async function draw() {
  if (location.hash.startsWith("#token=")) {
    sessionStorage.token = location.hash.slice("#token=".length);
    history.replaceState(null, "", "#chat");
  }
  const [name, query] = location.hash.slice(1).split("?");
  const view = Object.hasOwn(VIEWS, name) ? name : "chat";
  const drawing = ++drawings;
  let content, health;
  try {
    const asked = Object.fromEntries(new URLSearchParams(query));
    [content, health] = await Promise.all([VIEWS[view](asked), api("health")]);
  } catch (error) {
    content = error instanceof Locked ? unlock() : h("p.empty", {}, error.message);
  }
  if (drawing !== drawings) return;
  tell("");
  drawNavigation(view, health?.approvals);
  document.querySelector("main").replaceChildren(h(`section.${view}`, {}, content));
  document.querySelector(".log")?.scrollTo(0, 1e9);
  if (shown !== (shown = location.hash)) document.querySelector("main").scrollTo(0, 0);
  document.querySelector(".found")?.scrollIntoView({ block: "center" });
}

addEventListener("hashchange", draw);
document.querySelector("#notice").addEventListener("click", () => tell(""));
draw();
