import { closeSocket, openSocket } from "./socket.js";

const maxCharacters = 1_000_000;
const retryMilliseconds = 3000;
// Lines are gathered for this long, because each change of the box has the browser lay it out again.
const gatherMilliseconds = 50;

// Log streams one log into its box, until it is stopped.
class Log {
  constructor(box) {
    this.box = box;
    this.source = box.dataset.log;
    this.gathered = "";
    box.replaceChildren();
    this.open();
  }

  open() {
    // Each attempt begins with the same last lines, which take the place of those that are shown.
    this.isFresh = true;
    this.socket = openSocket(this.source);
    this.socket.onmessage = ({ data }) => this.receive(JSON.parse(data));
    this.socket.onclose = () => this.end("the connection is lost");
  }

  receive({ line, ended, failure }) {
    if (ended) {
      this.end(failure);
      return;
    }
    if (!this.gathered) this.flushTimer = setTimeout(() => this.flush(), gatherMilliseconds);
    this.gathered += line + "\n";
  }

  flush() {
    const { box } = this;
    if (!this.gathered) return;
    if (this.isFresh) {
      this.isFresh = false;
      this.characters = 0;
      box.replaceChildren();
    }
    const isAtEnd = box.scrollHeight - box.scrollTop - box.clientHeight < 40;
    const text = this.gathered.slice(-maxCharacters);
    this.gathered = "";
    box.append(text);
    this.characters += text.length;
    while (this.characters > maxCharacters) {
      this.characters -= box.firstChild.length;
      box.firstChild.remove();
    }
    if (isAtEnd) box.scrollTop = box.scrollHeight;
  }

  end(failure) {
    closeSocket(this.socket);
    this.flush();
    this.note(failure ? `The log cannot be read: ${failure}. Trying again.` : "The log ends here.");
    this.retryTimer = setTimeout(() => {
      // The log of a container that runs can end too, such as when its node restarts.
      if (failure || "running" in this.box.dataset) this.open();
    }, retryMilliseconds);
  }

  note(text) {
    const note = document.createElement("em");
    note.textContent = text;
    this.box.querySelector("em")?.remove();
    this.box.append(note);
  }

  stop() {
    closeSocket(this.socket);
    clearTimeout(this.flushTimer);
    clearTimeout(this.retryTimer);
  }
}

let current;

// followLog streams the log that the screen names, if that is not the one being streamed.
export function followLog() {
  const box = document.hidden ? null : document.querySelector("[data-log]");
  if (box && box === current?.box && box.dataset.log === current.source) return;
  current?.stop();
  current = box ? new Log(box) : undefined;
}
