// Keeps the page in step with its controls and with the server's current model.

import { Refusal, get, getFrame } from "./api.js";
import { Front } from "./front.js";
import { Sliders } from "./sliders.js";
import { $, element } from "./text.js";
import { Viewer } from "./viewer.js";

const PATIENCE_MS = 300;
const NEWS_MS = 2000;

let model, sliders, viewer;
let picture = {}; // which pixels show which node, kept for as long as the view stays the same
let outdated = false; // the controls have moved since the last frame was asked for
let working = false;

const front = new Front((conditions) => sliders.set(conditions));

async function loadModel() {
  viewer ??= new Viewer(await get("page/colours"), update);
  model = await get("api/model");
  const { name, version } = model.model;
  $("title").textContent = model.title;
  document.title = `${model.title}${model.mock ? " (mock data)" : ""}: flametwin explorer`;
  $("mock").hidden = !model.mock;
  const named = version === null ? name : `${name}, version ${version}`;
  const facts = [`Model ${named}`, `${model.mesh.nodes.toLocaleString("en")} nodes`, model.accuracy];
  $("about").textContent = facts.filter(Boolean).join(" · ");
  const rules = [...model.shares.map((group) => `${group.join(" + ")} = 1`), ...model.inequalities];
  $("rules").replaceChildren(...rules.map((rule) => element("li", {}, `Constraint: ${rule}`)));
  $("reset").title = `Go back to ${model.base}`;
  sliders = new Sliders($("sliders"), model, update, sliders);
  viewer.setModel(model);
  showOutputs();
}

function showOutputs() {
  $("outputs").hidden = $("results").hidden && $("pareto").hidden;
}

/** One frame is asked for at a time, always for the controls as they stand, until what is drawn matches them. */
async function update() {
  outdated = true;
  if (working) return;
  working = true;
  if (document.body.dataset.state === "settled") setState("busy");
  while (outdated) {
    const lagging = setTimeout(() => document.body.dataset.state === "busy" && setState("slow"), PATIENCE_MS);
    try {
      if (!model) await loadModel();
      outdated = false;
      await drawFrame();
      setState(outdated ? "busy" : "settled");
    } catch (error) {
      if (error.status === 409) [model, outdated] = [null, true];
      else refuse(error);
      if (!model && error.status !== 409) outdated = false;
    }
    clearTimeout(lagging);
  }
  working = false;
}

async function drawFrame() {
  const asked = viewer.read();
  const { view, field, mode } = asked;
  const [conditions, named, extrapolate] = [sliders.values, sliders.named, $("extrapolate").checked];
  const key = JSON.stringify([model.model.id, view]);
  const has_picture = picture.key === key;
  const frame = await getFrame({ model: model.model.id, conditions, extrapolate, field, mode, ...view, has_picture });
  if (frame.starts) picture = { key, starts: frame.starts, cells: frame.cells };
  if (viewer.axis !== view.axis || $("turned").checked !== view.turned) return;
  viewer.draw({ ...picture, ...frame }, asked, conditions);
  front.mark(named, frame.scalars);
  $("figure").dispatchEvent(new CustomEvent("drawn", { detail: conditions }));
}

function setState(state, problem = "") {
  if (document.body.dataset.state === state && $("problem").textContent === problem) return;
  document.body.dataset.state = state;
  Object.assign($("problem"), { textContent: problem, hidden: !problem });
  $("save").disabled = state !== "settled" && state !== "busy";
}

function refuse(error) {
  if (!(error instanceof Refusal)) reportError(error);
  setState("refused", `${error.status === 422 ? "No prediction here: " : ""}${error.message}.`);
  front.mark(new Map(), {});
}

async function followNews(wasLost = false) {
  let lost = false;
  try {
    const news = await get("page/news");
    front.show(news.front);
    showOutputs();
    if (wasLost || news.model !== model?.model.id) update();
  } catch (error) {
    lost = true;
    refuse(error);
  }
  setTimeout(followNews, NEWS_MS, lost);
}

$("reset").onclick = () => sliders?.set(new Map());
$("extrapolate").oninput = update;
followNews();
