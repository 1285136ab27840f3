import { Locked, api, h, oneField, tell } from "./parts.js";
import * as changing from "./changing.js";
import * as learning from "./learning.js";
import * as running from "./running.js";
import * as talking from "./talking.js";

const VIEWS = { ...talking, ...changing, ...learning, ...running };
const SECTIONS = {
  Chat: ["chat"],
  Conversations: ["conversations", "conversation"],
  Files: ["files", "checkpoint"],
  "This week": ["week"],
  Memory: ["memory", "note"],
  Skills: ["skills", "skill"],
  Jobs: ["jobs"],
  Approvals: ["approvals"],
  People: ["people"],
  Health: ["health"],
  Usage: ["usage"],
};
let drawings = 0;
let shown;

function drawNavigation(view, approvals) {
  const links = Object.entries(SECTIONS).map(([title, views]) =>
    h(
      "a",
      { href: `#${views[0]}`, "aria-current": views.includes(view) && "page" },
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
