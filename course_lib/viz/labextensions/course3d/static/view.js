// Draws a figure in an element, and keeps it laid out for that element's width. Needs layout.js.
{
  const RETRY_DELAY_MS = 500;
  const AXES = ["x", "y", "z"];
  const mapXyz = (getValue) => Object.fromEntries(AXES.map((axis) => [axis, getValue(axis)]));
  const subtract = (a, b) => mapXyz((axis) => a[axis] - b[axis]);
  const getLength = ({ x, y, z }) => Math.hypot(x, y, z);

  /** Split a figure from `build_slider_figure` into its frames. Any other figure is one frame. */
  function splitFrames({ data, layout }) {
    if (!layout.meta?.frames) return [{ data, layout }];
    return layout.meta.frames.map((frameLayout, frameIndex) => {
      const { visible } = layout.sliders[0].steps[frameIndex].args[0];
      const traces = data.filter((_, index) => visible[index]);
      return { data: traces.map((trace) => ({ ...trace, visible: true })), layout: frameLayout };
    });
  }

  /** Return the reader's rotation, pan and zoom, relative to the fitted scene. */
  function measureViewpoint({ camera, aspectratio }, fitted) {
    const direction = subtract(camera.eye, camera.center);
    return {
      direction: mapXyz((axis) => direction[axis] / getLength(direction)),
      up: { ...camera.up },
      pan: subtract(camera.center, fitted.camera.center),
      zoom: aspectratio.x / fitted.aspectratio.x,
    };
  }

  function applyViewpoint(fitted, { direction, up, pan, zoom }) {
    const distance = getLength(subtract(fitted.camera.eye, fitted.camera.center));
    const center = mapXyz((axis) => fitted.camera.center[axis] + pan[axis]);
    const eye = mapXyz((axis) => center[axis] + distance * Math.max(zoom, 1) * direction[axis]);
    const aspectratio = mapXyz((axis) => zoom * fitted.aspectratio[axis]);
    return { ...fitted, aspectratio, camera: { ...fitted.camera, center, eye, up } };
  }

  class FigureView {
    #container;
    #loadPlotly;
    #plot = document.createElement("div");
    #observers;
    #figure;
    #frames = [];
    #frameIndex = 0;
    #width = 0;
    #minHeight = 0;
    #fitted;
    #drawnScene; // the fitted scene that is on screen
    #viewpoint;
    #resetButton;
    #activeButton; // of the figure's menu
    #isVisible;
    #isStale = false;
    #isDrawing = false;
    #isBroken = false; // the plot must be replaced, not updated
    #sceneRevision = 0;
    onDrawn; // an optional callback, for when the latest state is on screen

    /**
     * `loadPlotly` returns a promise of plotly.js. If `isLazy`, the figure is drawn only when it is
     * near the screen; its height is reserved at once.
     */
    constructor(container, loadPlotly, isLazy = true) {
      this.#container = container;
      this.#loadPlotly = loadPlotly;
      this.#isVisible = !isLazy;
      // The plot must not determine the container's width, or that could never shrink.
      Object.assign(container.style, { contain: "inline-size", overflow: "hidden", width: "100%" });
      container.classList.add("course3d-figure", "tex2jax_ignore");
      container.append(this.#plot);
      const updateVisibility = (entries) => {
        this.#isVisible = entries.at(-1).isIntersecting || (!isLazy && !this.#plot.data);
        this.#draw();
      };
      this.#observers = [
        // A change of height inside the callback would be reported as an observer loop.
        new ResizeObserver(() => requestAnimationFrame(() => this.#updateWidth())),
        new IntersectionObserver(updateVisibility, { rootMargin: "300px", scrollMargin: "300px" }),
      ];
      for (const observer of this.#observers) observer.observe(container);
    }

    /** Show `figure`, from the viewpoint that the reader chose for the previous one. */
    setFigure(figure) {
      this.#figure = figure;
      this.#frames = splitFrames(figure);
      this.#frameIndex = figure.layout.meta?.frames ? figure.layout.sliders[0].active : 0;
      if (this.#width) return this.#fit();
      this.#container.style.height = `${figure.layout.height ?? 450}px`;
      this.#updateWidth();
    }

    /** Return the picture on screen as a PNG in base64, or undefined if it is not up to date. */
    async captureImage() {
      if (this.#isStale || this.#isDrawing || this.#isBroken || !this.#plot.data) return;
      const size = { width: this.#width, height: this.#fitted.layout.height };
      const Plotly = await this.#loadPlotly();
      return Plotly.toImage(this.#plot, { format: "png", imageDataOnly: true, ...size });
    }

    dispose() {
      for (const observer of this.#observers) observer.disconnect();
      this.#isVisible = false;
      if (this.#plot.data) this.#loadPlotly().then((Plotly) => Plotly.purge(this.#plot));
    }

    #updateWidth() {
      const width = Math.floor(this.#container.clientWidth);
      if (!width || width === this.#width || !this.#figure) return;
      this.#width = width;
      // Frames of one height keep the slider under the pointer.
      const measureHeight = (frame) => course3d.fitFigure(frame, width).layout.height;
      this.#minHeight = this.#frames.length > 1 ? Math.max(...this.#frames.map(measureHeight)) : 0;
      this.#fit();
    }

    #fit() {
      const frame = this.#frames[this.#frameIndex];
      const { layout } = this.#figure;
      this.#fitted = course3d.fitFigure(this.#applyButton(frame), this.#width, this.#minHeight);
      if (layout.meta?.frames)
        course3d.addSlider(this.#fitted.layout, layout.sliders[0], this.#frameIndex);
      this.#container.style.height = `${this.#fitted.layout.height}px`;
      this.#container.ariaBusy = this.#isStale = true;
      this.#draw();
    }

    /** Return `frame` with only the traces that the active button of its menu shows. */
    #applyButton({ data, layout }) {
      if (!layout.meta?.hasMenu) return { data, layout };
      const [menu] = layout.updatemenus;
      const active = this.#activeButton ?? 0;
      const { visible } = menu.buttons[active].args[0];
      const buttons = menu.buttons.map(({ label }) => ({ label, method: "skip" }));
      return {
        data: data
          .filter((_, index) => visible[index])
          .map((trace) => ({ ...trace, visible: true })),
        layout: { ...layout, updatemenus: [{ ...menu, buttons, active }] },
      };
    }

    /** Draw until the latest state is on screen. States that arrive meanwhile are skipped. */
    async #draw() {
      if (this.#isDrawing || !(this.#isStale && this.#isVisible)) return;
      this.#isDrawing = true;
      try {
        const Plotly = await this.#loadPlotly();
        while (this.#isStale && this.#isVisible) {
          this.#isStale = false;
          await this.#react(Plotly);
        }
        this.onDrawn?.();
      } catch (error) {
        this.#plot.textContent = `The figure could not be drawn: ${error.message}`;
        this.#isBroken = true;
        throw error;
      } finally {
        this.#isDrawing = false;
        this.#container.ariaBusy = this.#isStale;
      }
    }

    async #react(Plotly) {
      if (this.#isBroken) {
        this.#isBroken = false;
        Plotly.purge(this.#plot);
        this.#plot.replaceWith((this.#plot = document.createElement("div")));
      }
      const layout = structuredClone(this.#fitted.layout);
      const config = { ...this.#figure.config, responsive: false };
      const data = this.#fitted.data.map((trace) => ({ ...trace }));
      if (layout.meta?.scene) {
        this.#drawnScene = this.#fitted.layout.scene;
        if (this.#viewpoint) layout.scene = applyViewpoint(layout.scene, this.#viewpoint);
        layout.scene.uirevision = ++this.#sceneRevision; // or plotly would keep its own camera
        // plotly's buttons would restore the camera of the first frame and the first width.
        config.modeBarButtonsToRemove = ["resetCameraDefault3d", "resetCameraLastSave3d"];
        this.#resetButton ??= {
          name: "Reset view",
          icon: Plotly.Icons.home,
          click: () => this.#resetView(),
        };
        config.modeBarButtonsToAdd = [this.#resetButton];
      }
      const isNew = !this.#plot.data;
      await Plotly.react(this.#plot, data, layout, config);
      if (isNew) this.#addListeners(this.#plot);
    }

    #resetView() {
      this.#viewpoint = undefined;
      this.#fit();
    }

    #addListeners(plot) {
      plot.on("plotly_relayout", (changes) => {
        if (!this.#drawnScene || !(changes["scene.camera"] || changes["scene.aspectratio"])) return;
        // An event has only what changed, and after an update plotly leaves `plot.layout` stale.
        const previous = this.#viewpoint
          ? applyViewpoint(this.#drawnScene, this.#viewpoint)
          : this.#drawnScene;
        const camera = changes["scene.camera"] ?? previous.camera;
        const aspectratio = changes["scene.aspectratio"] ?? previous.aspectratio;
        this.#viewpoint = measureViewpoint({ camera, aspectratio }, this.#drawnScene);
      });
      plot.on("plotly_sliderchange", ({ slider }) => {
        if (this.#frames.length === 1 || slider.active === this.#frameIndex) return;
        this.#frameIndex = slider.active;
        this.#fit();
      });
      plot.on("plotly_buttonclicked", ({ active }) => {
        if (!this.#figure.layout.meta?.hasMenu) return;
        this.#activeButton = active;
        this.#fit();
      });
      // A browser keeps about 16 WebGL contexts, and drops the oldest, which blanks its figure.
      plot.on("plotly_webglcontextlost", () => {
        if (plot !== this.#plot) return;
        this.#isBroken = true;
        this.#isStale = true;
        setTimeout(() => this.#draw(), RETRY_DELAY_MS);
      });
    }
  }

  /** Draw each figure that `render_fragment` wrote into this document and that has no view yet. */
  function mountFigures(loadPlotly, isLazy) {
    for (const source of document.querySelectorAll("script.course3d-data:not([data-mounted])")) {
      source.dataset.mounted = "";
      const view = new FigureView(source.previousElementSibling, loadPlotly, isLazy);
      view.setFigure(JSON.parse(source.textContent));
    }
  }

  /** Return a promise of plotly.js, from `url` unless this document has it. */
  function fetchPlotly(url) {
    return (course3d.plotlyPromise ??= new Promise((resolve, reject) => {
      if (window.Plotly) return resolve(window.Plotly);
      const onload = () => resolve(window.Plotly);
      const onerror = () => reject(new Error(`${url} did not load.`));
      document.head.append(
        Object.assign(document.createElement("script"), { src: url, onload, onerror }),
      );
    }));
  }

  Object.assign((globalThis.course3d ??= {}), { FigureView, mountFigures, fetchPlotly });
}
