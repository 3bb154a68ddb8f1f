// Savepoint, stop and cancel: the buttons, the question before each, and what came of it.

import { request, save } from "../api.js";
import { el } from "../dom.js";
import { isLive, store, update } from "../store.js";
import { sentence } from "./widgets.js";

/** @typedef {import("../store.js").Action} Action */

const WORDS = {
  savepoint: {
    button: "Savepoint",
    question: "Take a savepoint of",
    confirm: "Take savepoint",
    pending: "Taking a savepoint",
    done: "Savepoint taken",
    failed: "No savepoint",
  },
  stop: {
    button: "Stop",
    question: "Stop",
    confirm: "Stop job",
    pending: "Stopping",
    done: "Stopped",
    failed: "Stop failed",
  },
  cancel: {
    button: "Cancel",
    question: "Cancel",
    confirm: "Cancel job",
    pending: "Cancelling",
    done: "Cancel accepted",
    failed: "Cancel failed",
  },
};

/** @param {Status} status */
export function buttons(status) {
  const isPending = store.outcome !== null && !store.outcome.answer;
  const canCancel = isLive();
  const canSave = canCancel && status.state === "RUNNING" && !isPending;
  /** @type {(action: Action, isEnabled: boolean) => Child} */
  const button = (action, isEnabled) =>
    el(
      "button.button",
      {
        class: action === "cancel" && "danger",
        disabled: !isEnabled,
        onClick: () => update({ confirming: action }),
      },
      WORDS[action].button,
    );
  return el(
    "div.actions",
    button("savepoint", canSave),
    button("stop", canSave),
    button("cancel", canCancel),
  );
}

/** @param {Status} status */
export function confirmation(status) {
  const action = store.confirming;
  if (!action) return null;
  const { savepoint_dir = null, has_state_dir = false } = store.config?.value ?? {};
  const needsFolder = !savepoint_dir && !(action === "stop" && has_state_dir);
  const explanation = {
    savepoint: "The job goes on running.",
    stop: "The job saves its state, commits its output and exits.",
    cancel: has_state_dir
      ? "The job exits at once. Its next run resumes from the last checkpoint."
      : "The job exits at once. It has no state directory, so its state is lost.",
  };
  const hint = savepoint_dir
    ? "Leave it empty for the configured folder, or name one inside that."
    : `A path on the job's machine, or in a store.${needsFolder ? "" : " Leave it empty to stop with a checkpoint only."}`;

  /** @param {SubmitEvent & { currentTarget: HTMLFormElement }} event */
  const onSubmit = ({ currentTarget }) => {
    const form = new FormData(currentTarget);
    perform(
      status.id,
      action,
      String(form.get("folder") ?? "").trim() || undefined,
      form.has("drain"),
    );
  };
  /** @param {{ currentTarget: HTMLElement }} event */
  const close = ({ currentTarget }) => currentTarget.closest("dialog")?.close();

  return el(
    "dialog",
    { ref: open, "aria-labelledby": "question", onClose: () => update({ confirming: null }) },
    el(
      "form",
      { method: "dialog", onSubmit },
      el("h2", { id: "question" }, `${WORDS[action].question} `, el("bdi", status.name), "?"),
      el("p", explanation[action]),
      action !== "cancel" &&
        el(
          "label.field",
          "Savepoint folder",
          el("input.data", {
            name: "folder",
            placeholder: savepoint_dir,
            required: needsFolder,
            spellcheck: false,
          }),
          el("span.muted", hint),
        ),
      action === "stop" &&
        el(
          "label.choice",
          el("input", { type: "checkbox", name: "drain" }),
          "Drain first",
          el(
            "span.muted",
            "Fires all windows and event-time timers, as if the input had ended. Choose it only to end the job for good.",
          ),
        ),
      el(
        "div.actions",
        el("button.button", { type: "button", onClick: close }, "Back"),
        el(
          "button.button.primary",
          { class: action !== "savepoint" && "danger" },
          WORDS[action].confirm,
        ),
      ),
    ),
  );
}

/** @param {HTMLDialogElement | null} dialog */
function open(dialog) {
  if (dialog && !dialog.open) dialog.showModal();
}

/**
 * @param {string} job
 * @param {Action} action
 * @param {string | undefined} folder
 * @param {boolean} drain
 */
async function perform(job, action, folder, drain) {
  const pending = { action };
  update({ outcome: pending });
  const requests = {
    savepoint: () => save(job, "savepoints", { "target-directory": folder }),
    stop: () => save(job, "stop", { targetDirectory: folder, drain }),
    async cancel() {
      const { error } = await request(`jobs/${job}?mode=cancel`, { method: "PATCH" });
      return error === undefined ? { value: null } : { error };
    },
  };
  const answer = await requests[action]();
  // A cancel may have overtaken a savepoint.
  if (store.outcome === pending) update({ outcome: { action, answer } });
}

export function outcome() {
  return el("div.outcome", { "aria-live": "polite" }, store.outcome && report(store.outcome));
}

/** @param {import("../store.js").Outcome} outcome */
function report({ action, answer }) {
  const { pending, done, failed } = WORDS[action];
  if (!answer) return el("div.line.info", el("strong", pending), el("p", "Waiting for the job…"));
  // A failure comes as Flink's clients want it, after the name of a class.
  const cause = answer.error?.replace(/^hurtig\.\w+: /, "");
  const dismiss = el("button.link", { onClick: () => update({ outcome: null }) }, "Dismiss");
  return cause === undefined
    ? el("div.line.good", el("strong", done), el("p.data", answer.value), dismiss)
    : el("div.line.bad", el("strong", failed), el("p", sentence(cause)), dismiss);
}
