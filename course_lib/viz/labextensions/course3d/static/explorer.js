// The controls of an explorer in JupyterLab. They request each frame from explorers.py.
const NOT_LIVE_MESSAGE =
  "This is the last picture. To use the controls, run the notebook from the top to this cell.";
const WAITING_MESSAGE = "Waiting for the kernel…";
const WAITING_DELAY_MS = 400;

function createElement(tagName, style, properties = {}) {
  const element = Object.assign(document.createElement(tagName), properties);
  element.style.cssText = style;
  return element;
}

/**
 * Return the kernel's reply to `request`: a frame's output, {error}, or {isLive}.
 * An execute request, unlike a comm message, never runs concurrently with a cell.
 */
async function callKernel(kernel, request) {
  // A JSON string is also a Python literal, so no value in a notebook file can become code.
  const argument = JSON.stringify(JSON.stringify(request));
  const expression = `__import__("sys").modules["course_lib.viz.explorers"].handle_request(${argument})`;
  const options = {
    code: "",
    silent: true,
    stop_on_error: false,
    user_expressions: { expression },
  };
  try {
    let content;
    do ({ content } = await kernel.requestExecute(options).done);
    while (content.status.startsWith("abort")); // as when an earlier cell of Run All fails
    return content.user_expressions.expression.data["application/json"];
  } catch {
    return { isLive: false }; // the kernel has ended, or has not imported the module
  }
}

export class ExplorerControls {
  node = createElement("div", "display: flex; flex-wrap: wrap; gap: 4px 24px; align-items: center");
  #status = createElement("span", "color: var(--jp-ui-font-color2)", { role: "status" });
  #inputs;
  #state; // {id, controls, indices} of the frame on screen
  #showFrame;
  #session;
  #isRequesting = false;

  /** `showFrame` receives the output for a new frame, and passes its state to `setState`. */
  constructor(state, showFrame) {
    this.#showFrame = showFrame;
    this.node.className = "course3d-controls";
    this.#inputs = state.controls.map((control) => this.#createInput(control));
    this.node.append(this.#status);
    this.#state = state;
    this.#resetInputs();
  }

  setState(state) {
    this.#state = state;
    if (!this.#isRequesting) this.#resetInputs();
  }

  /** Follow the kernel of the notebook's `session`. Without one, the explorer is not live. */
  connect(session) {
    if (session && session === this.#session) return;
    this.dispose();
    this.#session = session;
    session?.kernelChanged.connect(this.#checkKernel, this);
    session?.statusChanged.connect(this.#handleStatus, this);
    this.#checkKernel();
  }

  dispose() {
    this.#session?.kernelChanged.disconnect(this.#checkKernel, this);
    this.#session?.statusChanged.disconnect(this.#handleStatus, this);
  }

  #createInput({ name, labels, isMenu }) {
    const label = createElement(
      "label",
      "display: flex; gap: 8px; align-items: center; max-width: 100%",
    );
    const input = isMenu
      ? createElement("select", "min-width: 0")
      : createElement("input", "width: 220px; min-width: 60px", {
          type: "range",
          max: labels.length - 1,
        });
    input.ariaLabel = name;
    label.append(name, input);
    if (isMenu) input.append(...labels.map((text, index) => new Option(text, index)));
    else {
      const readout = label.appendChild(createElement("output", "min-width: 3em"));
      input.oninput = () => (readout.value = input.ariaValueText = labels[input.value]);
    }
    input.onchange = () => this.#requestFrames();
    // The notebook would take the arrow keys, Home and End to move between cells.
    input.dataset.lmSuppressShortcuts = "true";
    this.node.append(label);
    return input;
  }

  #resetInputs() {
    this.#inputs.forEach((input, index) => {
      input.value = this.#state.indices[index];
      input.oninput?.();
    });
  }

  #setLive(isLive) {
    for (const input of this.#inputs) input.disabled = !isLive;
    this.#status.textContent = isLive ? "" : NOT_LIVE_MESSAGE;
  }

  #handleStatus(_, status) {
    if (["restarting", "autorestarting", "terminating", "dead"].includes(status))
      this.#setLive(false);
  }

  async #checkKernel() {
    const kernel = this.#session?.session?.kernel;
    this.#setLive(Boolean(kernel));
    if (!kernel) return;
    const { isLive } = await callKernel(kernel, { id: this.#state.id });
    if (kernel === this.#session?.session?.kernel) this.#setLive(isLive);
  }

  /** Request frames, one at a time, until the picture agrees with the inputs. */
  async #requestFrames() {
    if (this.#isRequesting) return;
    this.#isRequesting = true;
    const timer = setTimeout(() => (this.#status.textContent = WAITING_MESSAGE), WAITING_DELAY_MS);
    const readIndices = () => this.#inputs.map((input) => Number(input.value));
    let indices, reply;
    do {
      indices = readIndices();
      reply = await callKernel(this.#session?.session?.kernel, { id: this.#state.id, indices });
      if (reply.output) this.#showFrame(reply.output);
    } while (reply.isLive && String(indices) !== String(readIndices()));
    clearTimeout(timer);
    this.#isRequesting = false;
    this.#setLive(reply.isLive);
    if (reply.error) this.#status.textContent = reply.error;
    this.#resetInputs();
  }
}
