// Modal forms and the side panel. A form stays open, with its error, until its action succeeds.

import { button, el, fill, iconButton } from "./dom.js";

export function modal(spec, label, ...children) {
  const dialog = el(spec, { "aria-label": label, onclose: () => dialog.remove() }, children);
  document.body.append(dialog);
  dialog.showModal();
  return dialog;
}

export const closeDialogs = () => document.querySelectorAll("dialog").forEach((it) => it.close());

export function drawer(title, ...body) {
  closeDialogs();
  const heading = el("header", el("h2", title), iconButton("close", "Close", closeDialogs));
  const dialog = modal("dialog.drawer", title, el("div", heading, body));
  dialog.addEventListener("click", (event) => event.target === dialog && dialog.close());
}

export const field = (label, name, value = "", attributes = {}) =>
  el(
    "label.field",
    el("span", label),
    el(attributes.rows ? "textarea" : "input", { name, value, autocomplete: "off", ...attributes }),
  );

export function form(body, buttons, action) {
  const problem = el("p.problem", { role: "alert" });
  let busy = false;
  async function onsubmit(event) {
    event.preventDefault();
    if (busy) return;
    busy = true;
    try {
      await action(Object.fromEntries(new FormData(event.target)));
    } catch (error) {
      fill(problem, error.message);
    }
    busy = false;
  }
  return el("form.stack", { onsubmit }, body, problem, el("footer", buttons));
}

// Resolves to the action's result, or to undefined if cancelled.
export function ask({ title, text, fields, confirm, danger, action }) {
  return new Promise((resolve) => {
    const buttons = [
      button("Cancel", () => dialog.close()),
      el(`button.button.${danger ? "destructive" : "primary"}`, confirm),
    ];
    const body = [el("h2", title), text && el("p.muted.text", text), fields];
    let outcome = Promise.resolve();
    const submit = async (values) => {
      await (outcome = action(values));
      dialog.close();
    };
    const dialog = modal("dialog.ask", title, form(body, buttons, submit));
    // Closing does not call back an action under way, so the page still follows its result.
    dialog.addEventListener("close", () => resolve(outcome.catch(() => undefined)));
  });
}
