// Each action asks first. The dialog keeps the link that it was opened with, however the screen changes meanwhile.
const dialog = document.getElementById("confirm");
const question = document.getElementById("question");
const detail = document.getElementById("detail");
const refusal = document.getElementById("refusal");
const proceed = document.getElementById("proceed");
const cancelled = document.getElementById("cancelled");

const noticeMilliseconds = 10_000;

let link;
// sending controls the request that is on its way, if one is.
let sending;
let noticeTimer;

document.addEventListener("click", ({ target }) => {
  if (!target.dataset?.action) return;
  link = target.dataset.action;
  question.textContent = target.dataset.question;
  detail.textContent = target.dataset.detail;
  proceed.textContent = target.textContent;
  proceed.disabled = false;
  refusal.hidden = true;
  cancelled.hidden = true;
  dialog.showModal();
});

proceed.addEventListener("click", async () => {
  const request = new AbortController();
  sending = request;
  proceed.disabled = true;
  document.getElementById("cancel").focus();
  const failure = await send(link, request.signal);
  // The dialog may by now be asking about something else.
  if (request.signal.aborted) return;
  sending = undefined;
  proceed.disabled = false;
  refusal.textContent = failure;
  refusal.hidden = !failure;
  if (!failure) dialog.close();
});

// send returns why an action has failed, or "".
async function send(link, signal) {
  try {
    const answer = await fetch(link, { method: "POST", signal });
    return answer.ok ? "" : await answer.text();
  } catch (error) {
    return error.message;
  }
}

// Cancel submits the dialog's form, and Escape cancels the dialog. The event of its closing would come a frame later.
dialog.addEventListener("submit", stopSending);
dialog.addEventListener("cancel", stopSending);

function stopSending() {
  if (!sending) return;
  sending.abort();
  sending = undefined;
  cancelled.hidden = false;
  clearTimeout(noticeTimer);
  noticeTimer = setTimeout(() => (cancelled.hidden = true), noticeMilliseconds);
}
