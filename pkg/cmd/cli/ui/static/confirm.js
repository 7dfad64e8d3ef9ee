// Each action asks first. The dialog keeps the link that it was opened with, however the screen changes meanwhile.
const [dialog, question, detail, refusal, proceed] = ["confirm", "question", "detail", "refusal", "proceed"].map((id) => document.getElementById(id));
let link;

document.addEventListener("click", ({ target }) => {
  if (!target.dataset?.action) return;
  link = target.dataset.action;
  question.textContent = target.dataset.question;
  detail.textContent = target.dataset.detail;
  proceed.textContent = target.textContent;
  refusal.hidden = true;
  dialog.showModal();
});

proceed.addEventListener("click", async () => {
  proceed.disabled = true;
  try {
    const answer = await fetch(link, { method: "POST" });
    if (!answer.ok) throw new Error(await answer.text());
    dialog.close();
  } catch (error) {
    refusal.textContent = error.message;
    refusal.hidden = false;
  }
  proceed.disabled = false;
});
