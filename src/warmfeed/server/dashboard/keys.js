"use strict";

// The review queue by keyboard. Without this file its buttons still work, as plain forms.
const questions = [...document.querySelectorAll("form.question")];
const line = document.querySelector("#status");
const done = [];
let current = questions[0];
let sending = Promise.resolve();

const waiting = () => questions.filter((form) => !form.hidden);

function mark(form) {
  current?.classList.remove("current");
  current = form;
  form?.classList.add("current");
}

function show(form) {
  mark(form);
  form?.focus();
  document.querySelector("#waiting").textContent = line.dataset.waiting - done.length;
}

function move(step) {
  const forms = waiting();
  show(forms[forms.indexOf(current) + step] ?? current);
}

// One at a time, so that an undo never passes the decision that it takes back.
function send(form, decision, ifItFails) {
  const body = new URLSearchParams(new FormData(form));
  body.set("decision", decision);
  body.delete("back");
  sending = sending.then(async () => {
    const answer = await fetch(form.action, { method: "POST", body, keepalive: true }).catch(() => null);
    if (answer?.ok) {
      line.textContent = `${{ accept: "Accepted", reject: "Rejected", undo: "Took back" }[decision]}: ${form.elements.tag.value}`;
    } else {
      const said = answer && new DOMParser().parseFromString(await answer.text(), "text/html").querySelector("#cause");
      line.textContent = `Not saved. ${said?.textContent ?? "Reload the page, and try again."}`;
      ifItFails();
    }
  });
}

function put(form, decided) {
  if (form.hidden === decided) return;
  const forms = waiting();
  const at = forms.indexOf(form);
  form.hidden = decided;
  if (decided) done.push(form);
  else done.splice(done.indexOf(form), 1);
  show(decided ? (forms[at + 1] ?? forms[at - 1]) : form);
}

function decide(form, decision) {
  if (!form) return;
  put(form, true);
  send(form, decision, () => put(form, false));
}

function undo() {
  const form = done.at(-1);
  if (!form) return;
  put(form, false);
  send(form, "undo", () => put(form, true));
}

const keys = {
  j: () => move(1),
  k: () => move(-1),
  a: () => decide(current, "accept"),
  r: () => decide(current, "reject"),
  u: undo,
  o: () => current?.querySelector("a").click(),
};

document.addEventListener("keydown", (event) => {
  // By its place on the keyboard where the layout has no Latin letters.
  const name = /^[a-z]$/i.test(event.key) ? event.key : event.code.replace(/^Key/, "");
  const action = keys[name.toLowerCase()];
  if (!action || event.ctrlKey || event.metaKey || event.altKey || event.target.matches("input, select")) return;
  event.preventDefault();
  if (!event.repeat || "jk".includes(name.toLowerCase())) action();
});

for (const form of questions) {
  form.addEventListener("focusin", () => mark(form));
  form.addEventListener("submit", (event) => {
    event.preventDefault();
    decide(form, event.submitter.value);
  });
}
const undoButton = document.querySelector("#undo");
undoButton.hidden = false;
undoButton.addEventListener("click", undo);
show(current);
