// JupyterLab's renderer for the outputs of figure.py. It runs no code from a notebook, so it also
// draws untrusted ones. Without it, plotly's own renderer draws them for a fixed width.
const FIGURE_MIME_TYPE = "application/vnd.course3d.figure+json";
const PLOTLY_MIME_TYPE = "application/vnd.plotly.v1+json";
const IMAGE_MIME_TYPE = "image/png";
const IMAGE_DELAY_MS = 1500; // longer than the interval of a live curve

/** Return the plotly.js of plotly's extension, which loads it when it first renders. */
async function importPlotly(registry) {
  if (!window.Plotly?.react) {
    const renderer = registry.createRenderer(PLOTLY_MIME_TYPE);
    await renderer.renderModel(
      registry.createModel({ data: { [PLOTLY_MIME_TYPE]: { data: [], layout: {} } } }),
    );
    renderer.dispose();
  }
  return window.Plotly;
}

export function createPlugin({ Widget, IRenderMimeRegistry, ExplorerControls }) {
  class FigureRenderer extends Widget {
    #shell;
    #view;
    #controls;
    #model;
    #figure;
    #imageTimer;

    constructor(shell, loadPlotly) {
      super();
      this.#shell = shell;
      this.#view = new course3d.FigureView(
        this.node.appendChild(document.createElement("div")),
        loadPlotly,
      );
      this.#view.onDrawn = () => {
        clearTimeout(this.#imageTimer);
        this.#imageTimer = setTimeout(() => this.#storeImage(), IMAGE_DELAY_MS);
      };
    }

    async renderModel(model) {
      this.#model = model;
      const { [PLOTLY_MIME_TYPE]: figure, [FIGURE_MIME_TYPE]: options } = model.data;
      if (options.explorer && !this.#controls) {
        // The picture and the values of the controls are one output, so a saved file has both.
        const showFrame = (data) => {
          this.#model.setData({ data });
          this.renderModel(this.#model);
        };
        this.#controls = new ExplorerControls(options.explorer, showFrame);
        this.node.prepend(this.#controls.node);
        if (this.isAttached) this.#connectControls();
      }
      this.#controls?.setState(options.explorer);
      if (figure !== this.#figure) this.#view.setFigure((this.#figure = figure));
    }

    onAfterAttach() {
      this.#connectControls();
    }

    dispose() {
      clearTimeout(this.#imageTimer);
      this.#view.dispose();
      this.#controls?.dispose();
      super.dispose();
    }

    /** Add a still image to the output, for exports and for viewers that run no script. */
    async #storeImage() {
      if (this.#model.data[IMAGE_MIME_TYPE]) return;
      const figure = this.#figure;
      const image = await this.#view.captureImage();
      if (image && figure === this.#figure && !this.isDisposed)
        this.#model.setData({ data: { ...this.#model.data, [IMAGE_MIME_TYPE]: image } });
    }

    #connectControls() {
      const widgets = [this.#shell.currentWidget, ...this.#shell.widgets("main")];
      const panel = widgets.find((widget) => widget?.node.contains(this.node));
      this.#controls?.connect(panel?.sessionContext);
    }
  }

  return {
    id: "course3d:figures",
    description: "Draws the figures and explorers of course_lib.viz.",
    autoStart: true,
    requires: [IRenderMimeRegistry],
    activate(app, registry) {
      let plotlyPromise;
      const loadPlotly = () => (plotlyPromise ??= importPlotly(registry));
      const createRenderer = () => new FigureRenderer(app.shell, loadPlotly);
      registry.addFactory({ safe: true, mimeTypes: [FIGURE_MIME_TYPE], createRenderer }, 0);
    },
  };
}
