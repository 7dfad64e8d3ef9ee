const maxCharacters = 1_000_000;
const retryMilliseconds = 3000;
let current;

// followLog streams the log that the screen names, if that is not the one being streamed.
export function followLog() {
  const box = document.hidden ? null : document.querySelector("[data-log]");
  if (box === current?.box && box?.dataset.log === current.source) return;
  current?.control.abort();
  current = { box, source: box?.dataset.log, control: new AbortController() };
  box?.replaceChildren();
  if (box) read(current);
}

async function read(log) {
  const { box, source, control } = log;
  if (control.signal.aborted) return;
  try {
    const answer = await fetch(source, { signal: control.signal });
    if (!answer.ok) throw new Error(await answer.text());
    box.replaceChildren();
    const reader = answer.body.pipeThrough(new TextDecoderStream()).getReader();
    for (let size = 0, piece; !(piece = await reader.read()).done; ) {
      const atEnd = box.scrollHeight - box.scrollTop - box.clientHeight < 40;
      box.append(piece.value);
      for (size += piece.value.length; size > maxCharacters && box.childNodes.length > 1; box.firstChild.remove()) size -= box.firstChild.length;
      if (atEnd) box.scrollTop = box.scrollHeight;
    }
    note(box, "The log ends here.");
    // The log of a container that runs can end too, such as when its node restarts.
    setTimeout(() => "running" in box.dataset && read(log), retryMilliseconds);
  } catch (error) {
    if (control.signal.aborted) return;
    note(box, `The log cannot be read: ${error.message.trim()}. Trying again.`);
    setTimeout(read, retryMilliseconds, log);
  }
}

function note(box, text) {
  box.querySelector("em")?.remove();
  box.append(Object.assign(document.createElement("em"), { textContent: text }));
}
