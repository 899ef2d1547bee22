// Lays out a plotly figure for a width in pixels. `layout.meta` describes the figure's content:
// see scenes.py, pictures.py and charts.py. Every function returns or modifies a copy.
{
  const FONT_SIZE = 13;
  const LINE_HEIGHT = 17;
  const TITLE_SIZE = 15;
  const TITLE_LINE_HEIGHT = 20;
  const LEGEND_SYMBOL_WIDTH = 46;
  const LEGEND_ROW_HEIGHT = 20;
  const COLOR_BAR_WIDTH = 84;
  const SLIDER_HEIGHT = 70;
  const MIN_CELL_SIZE = 105; // below this, side-by-side cells wrap into more rows
  const MAX_WRAPPED_HEIGHT = 220; // of an object in a cell, after wrapping
  const AXES = ["x", "y", "z"];

  const textContext = document.createElement("canvas").getContext("2d");

  const range = (count) => [...Array(count).keys()];
  const clamp = (value, low, high) => Math.max(low, Math.min(value, high));
  const add = (a, b) => a.map((value, index) => value + b[index]);
  const multiply = (vector, factor) => vector.map((value) => value * factor);
  const subtract = (a, b) => add(a, multiply(b, -1));
  const dot = (a, b) => a.reduce((sum, value, index) => sum + value * b[index], 0);
  const getCenter = ([low, high]) => multiply(add(low, high), 0.5);
  const getSize = ([low, high]) => subtract(high, low);
  const toXyz = ([x, y, z]) => ({ x, y, z });
  const getBounds = (points) =>
    [Math.min, Math.max].map((reduce) =>
      points[0].map((_, i) => reduce(...points.map((p) => p[i]))),
    );
  const countLines = (text) => (text ? text.split("<br>").length : 0);

  /** Return the width of the longest line of `text`, which is in plotly's markup. */
  function measureText(text, fontSize = FONT_SIZE) {
    textContext.font = `${fontSize}px system-ui, sans-serif`;
    const lines = String(text).replace(/&\w+;/g, "&").split("<br>");
    return Math.max(...lines.map((line) => textContext.measureText(line).width));
  }

  /** Break `text` between words, and inside a word only if that word exceeds `width`. */
  function wrapText(text, width, fontSize = FONT_SIZE) {
    const fits = (part) => measureText(part.trimEnd(), fontSize) <= width;
    const splitWord = (word) => (fits(word) ? [word] : word.match(/&\w+;|./gsu));
    const wrapLine = (line) => {
      const lines = [""];
      for (const part of (line.match(/\S+\s*/g) ?? []).flatMap(splitWord)) {
        if (lines.at(-1) && !fits(lines.at(-1) + part)) lines.push("");
        lines[lines.length - 1] += part;
      }
      return lines.map((wrapped) => wrapped.trimEnd());
    };
    return String(text).split("<br>").flatMap(wrapLine).join("<br>");
  }

  /** Extend the figure at the top, so that its plot area keeps its height. */
  function addTopMargin(layout, height) {
    layout.margin.t += height;
    layout.height += height;
  }

  function fitTitle(layout) {
    if (!layout.title?.text) return;
    const text = wrapText(layout.title.text, layout.width - 16, TITLE_SIZE);
    const position = { x: 6 / layout.width, y: 1, yanchor: "top" };
    // plotly anchors the first baseline, not the top, of a title with several lines.
    layout.title = {
      ...layout.title,
      ...position,
      text,
      pad: { t: countLines(text) > 1 ? 24 : 13 },
    };
    addTopMargin(layout, (countLines(text) - 1) * TITLE_LINE_HEIGHT);
  }

  /** Put the legend on the right if it takes little of the width, and above the plot otherwise. */
  function fitLegend(data, layout) {
    const entries = layout.showlegend ? data.filter((trace) => trace.showlegend) : [];
    if (!entries.length) return;
    const measureEntries = () =>
      LEGEND_SYMBOL_WIDTH + Math.max(...entries.map((trace) => measureText(trace.name)));
    const { margin } = layout;
    const fitsOnRight =
      layout.legend?.orientation !== "h" &&
      !hasColorBar(data) &&
      layout.width >= 600 &&
      measureEntries() <= 0.25 * layout.width &&
      entries.length * LEGEND_ROW_HEIGHT + 10 <= layout.height - margin.t - margin.b;
    layout.legend = { ...layout.legend, traceorder: "normal", bgcolor: "rgba(0,0,0,0)" };
    if (fitsOnRight) {
      Object.assign(layout.legend, { x: 1, xanchor: "left", y: 1, yanchor: "top" });
      margin.r += measureEntries();
      return;
    }
    // Tick labels may widen the margins of a chart.
    const width = layout.width - margin.l - margin.r - (layout.xaxis?.automargin ? 20 : 4);
    for (const trace of entries) trace.name = wrapText(trace.name, width - LEGEND_SYMBOL_WIDTH);
    const totalWidth = entries.reduce(
      (sum, t) => sum + LEGEND_SYMBOL_WIDTH + measureText(t.name),
      0,
    );
    const columnCount = totalWidth < width ? entries.length : Math.floor(width / measureEntries());
    const lineCount = Math.max(...entries.map((trace) => countLines(trace.name)));
    const rowCount = Math.ceil(entries.length / Math.max(columnCount, 1));
    const height = rowCount * lineCount * LEGEND_ROW_HEIGHT + 10;
    Object.assign(layout.legend, {
      orientation: "h",
      x: 0,
      xanchor: "left",
      y: 1,
      yanchor: "bottom",
    });
    layout.legend.maxheight = height + LEGEND_ROW_HEIGHT;
    addTopMargin(layout, height);
  }

  function hasColorBar(data) {
    return data.some((trace) => trace.showscale || trace.marker?.showscale);
  }

  /**
   * Return the [row, column] of each of `cellCount` cells, in as many of `grid.columns` columns as
   * `isLegible` accepts. If `grid.keepRows`, each of the author's rows starts a new row.
   */
  function arrangeGrid(cellCount, grid, isLegible) {
    const rowLength = grid.keepRows ? Math.min(grid.columns, cellCount) : cellCount;
    let columnCount = grid.columns;
    while (columnCount > 1 && !isLegible(columnCount)) columnCount -= 1;
    const wrapCount = Math.ceil(rowLength / columnCount);
    const isWrapped = columnCount < grid.columns;
    if (isWrapped) columnCount = Math.ceil(rowLength / wrapCount);
    const positions = range(cellCount).map((index) => [
      Math.floor(index / rowLength) * wrapCount + Math.floor((index % rowLength) / columnCount),
      (index % rowLength) % columnCount,
    ]);
    return { positions, columnCount, rowCount: positions.at(-1)[0] + 1, isWrapped };
  }

  /** Move the cells of a scene onto a grid. Return the pixels per unit, and what is drawn. */
  function arrangeCells(data, layout, width, maxHeight) {
    const { cells, cellSize, grid, screen } = layout.meta.scene;
    const unit = Math.max(...cellSize) || 1;
    const [cellWidth, cellHeight] = cellSize.map((size) => Math.max(size, 0.05 * unit));
    const getWidthScale = (columnCount) => (0.88 * width) / columnCount / cellWidth;
    // A flat object needs more width than a compact one to be legible.
    const legibleScale =
      MIN_CELL_SIZE / Math.sqrt(cellWidth * Math.max(cellHeight, 0.3 * cellWidth));
    const nominalRowHeight = maxHeight / Math.ceil(cells.length / grid.columns);
    const nominalScale = Math.max(nominalRowHeight - LINE_HEIGHT - 20, 40) / cellHeight;
    const { positions, columnCount, rowCount, isWrapped } = arrangeGrid(
      cells.length,
      grid,
      (count) =>
        width / count >= MIN_CELL_SIZE &&
        getWidthScale(count) >= Math.min(legibleScale, nominalScale),
    );
    const heightScale = Math.min(
      nominalScale,
      isWrapped ? MAX_WRAPPED_HEIGHT / cellHeight : Infinity,
    );
    const scale = Math.min(getWidthScale(columnCount), heightScale);
    const longestCaption = Math.max(...cells.map((cell) => measureText(cell.caption)));
    const idealPitch = Math.max(1.5 * cellWidth * scale, longestCaption + 24, 180);
    const columnPitch = Math.min(width / columnCount, idealPitch);
    const captions = cells.map((cell) => wrapText(cell.caption, columnPitch - 10));
    const captionHeight = LINE_HEIGHT * Math.max(...captions.map(countLines));
    const rowPitch = cellHeight * scale + captionHeight + 20;

    const toWorld = ([right, up]) => add(multiply(screen[0], right), multiply(screen[1], up));
    const centers = positions.map(([row, column]) => [column * columnPitch, -row * rowPitch]);
    const offsets = cells.map((cell, index) =>
      toWorld(subtract(multiply(centers[index], 1 / scale), getCenter(cell.outline))),
    );
    for (const trace of data) {
      AXES.forEach((axis, index) => {
        const offset = offsets[trace.meta]?.[index];
        if (offset)
          trace[axis] = trace[axis].map((value) => (value === null ? null : value + offset));
      });
    }
    const anchors = centers.map(([x, y]) => toWorld([x / scale, (y - 5) / scale - cellHeight / 2]));
    layout.scene.annotations = anchors.map((anchor, index) => ({
      ...toXyz(anchor),
      text: captions[index],
      showarrow: false,
      yanchor: "top",
    }));
    const corners = cells.flatMap((cell, index) => cell.bounds.map((c) => add(c, offsets[index])));
    const top = (cellHeight * scale) / 2 + 10;
    const outline = [
      [-columnPitch / 2, top - rowCount * rowPitch - 4],
      [(columnCount - 0.5) * columnPitch, top],
    ].map((corner) => multiply(corner, 1 / scale));
    return { scale, outline, bounds: getBounds([...corners, ...anchors]) };
  }

  /** Set the camera, the zoom and the height so that the whole scene is inside the plot area. */
  function fitScene(data, layout) {
    const { scene, margin } = layout;
    const { screen, cells } = layout.meta.scene;
    if (hasColorBar(data)) margin.r += COLOR_BAR_WIDTH;
    margin.autoexpand = false;
    const width = layout.width - margin.l - margin.r;
    let height = layout.height - margin.t - margin.b;
    let { scale, outline, bounds } = cells
      ? arrangeCells(data, layout, width, height)
      : layout.meta.scene;
    if (cells) height = getSize(outline)[1] * scale;

    const padding = 0.02 * (Math.max(...getSize(bounds)) || 50);
    bounds = [bounds[0].map((v) => v - padding), bounds[1].map((v) => v + padding)];
    const hasAxes = scene.xaxis.visible;
    if (hasAxes) {
      const corners = range(8).map((bits) =>
        AXES.map((_, axis) => bounds[(bits >> axis) & 1][axis]),
      );
      outline = getBounds(
        corners.map((corner) => [dot(corner, screen[0]), dot(corner, screen[1])]),
      );
    }
    if (hasAxes || !cells) {
      const [borderWidth, borderHeight] = hasAxes ? [110, 70] : [24, 24];
      const [contentWidth, contentHeight] = getSize(outline).map((size) => size + padding);
      scale = Math.min(
        (width - borderWidth) / contentWidth,
        (height - borderHeight) / contentHeight,
      );
      // Keep some height for rotating a flat object.
      height = clamp(Math.max(contentHeight * scale + borderHeight, 0.5 * width), 0, height);
    }
    height = Math.ceil(height);
    layout.height = height + margin.t + margin.b;

    // An orthographic plotly scene is two units tall, and `aspectratio` is its zoom.
    const zoom = (2 * scale) / height;
    const getShift = (axis) =>
      zoom * (getCenter(outline)[axis] - dot(screen[axis], getCenter(bounds)));
    const center = add(multiply(screen[0], getShift(0)), multiply(screen[1], getShift(1)));
    const eye = add(center, multiply(screen[2], 2 * zoom * Math.hypot(...getSize(bounds))));
    scene.aspectratio = toXyz(multiply(getSize(bounds), zoom));
    scene.camera = { ...scene.camera, center: toXyz(center), eye: toXyz(eye) };
    AXES.forEach((axis, index) => (scene[`${axis}axis`].range = bounds.map((end) => end[index])));
  }

  function fitImages(layout) {
    const { captions, aspectRatio, grid } = layout.meta.images;
    const { margin } = layout;
    const width = layout.width - margin.l - margin.r;
    const minWidth = MIN_CELL_SIZE / Math.sqrt(clamp(aspectRatio, 0.3, 1));
    const { positions, columnCount, rowCount } = arrangeGrid(
      captions.length,
      grid,
      (count) => width / count >= minWidth,
    );
    const columnPitch = width / columnCount;
    const imageHeight = Math.min((columnPitch - 8) * aspectRatio, 400);
    const texts = captions.map((caption) => wrapText(caption, columnPitch - 8));
    const captionHeight = LINE_HEIGHT * Math.max(...texts.map(countLines)) + 12;
    const height = Math.ceil(rowCount * (imageHeight + captionHeight));
    layout.height = height + margin.t + margin.b;
    positions.forEach(([row, column], index) => {
      const suffix = index ? index + 1 : "";
      const top = 1 - row / rowCount - captionHeight / height;
      const [left, right] = [column * columnPitch + 4, (column + 1) * columnPitch - 4];
      layout[`xaxis${suffix}`].domain = [left / width, right / width];
      layout[`yaxis${suffix}`].domain = [Math.max(1 - (row + 1) / rowCount, 0), top];
      const x = (left + right) / 2 / width;
      Object.assign(layout.annotations[index], { text: texts[index], x, y: top });
    });
  }

  /** Size a heat map by its labels and by `availableWidth`. Omit numbers too small to read. */
  function fitMatrix([trace], layout, nominalWidth, availableWidth) {
    const labelWidth = Math.max(20, ...(trace.y ?? []).map((name) => measureText(name)));
    const labelExcess = Math.max(labelWidth - 60, 0); // beyond what the nominal size includes
    const idealWidth = nominalWidth + labelExcess;
    layout.width = Math.min(idealWidth, availableWidth);
    layout.height += labelExcess;
    if (layout.width === idealWidth) return;
    const cellWidth = (layout.width - labelWidth - 100) / trace.z[0].length;
    if (cellWidth < 16) delete trace.texttemplate;
    layout.margin.r = 0;
    layout.xaxis.tickfont = layout.yaxis.tickfont = { size: clamp(cellWidth - 2, 7, FONT_SIZE) };
    const height = cellWidth * trace.z.length + layout.margin.t + labelWidth + 70;
    layout.height = clamp(height, 200, layout.height);
  }

  /** Wrap the categories of bars, and the captions that share a row, to their share of the width. */
  function fitChart(data, layout) {
    const { margin } = layout;
    const width = layout.width - margin.l - margin.r;
    const categories = [...new Set(data.flatMap((trace) => (trace.type === "bar" ? trace.x : [])))];
    if (categories.length && layout.xaxis?.type === "category") {
      const labelWidth = width / categories.length - 6;
      const longestWord = Math.max(
        ...categories.flatMap((c) => c.split(" ")).map((w) => measureText(w)),
      );
      const isHorizontal = longestWord <= labelWidth;
      const ticktext = categories.map((name) => wrapText(name, isHorizontal ? labelWidth : 170));
      Object.assign(layout.xaxis, {
        tickvals: categories,
        ticktext,
        tickangle: isHorizontal ? 0 : -90,
      });
      const labelHeights = ticktext.map((t) =>
        isHorizontal ? LINE_HEIGHT * countLines(t) : measureText(t),
      );
      const extraHeight = Math.max(...labelHeights) - LINE_HEIGHT;
      margin.b += extraHeight;
      layout.height += extraHeight;
    }
    for (const annotation of layout.annotations ?? []) {
      const neighborCount = layout.annotations.filter(({ y }) => y === annotation.y).length;
      annotation.text &&= wrapText(annotation.text, width / neighborCount - 8);
    }
    const fitAxisTitle = (axis, length) => {
      if (axis?.title?.text) axis.title.text = wrapText(axis.title.text, length, FONT_SIZE + 3);
    };
    fitAxisTitle(layout.xaxis, width);
    fitAxisTitle(layout.yaxis, layout.height - margin.t);
  }

  /** Return `figure` laid out for `width`, with at least the height `minHeight`. */
  function fitFigure(figure, width, minHeight = 0) {
    const data = figure.data.map((trace) => ({ ...trace }));
    const layout = structuredClone(figure.layout);
    layout.width = Math.min(width, layout.width ?? width);
    layout.height ??= 450;
    layout.margin = { l: 80, r: 80, t: 100, b: 80, ...layout.margin };
    fitTitle(layout);
    fitLegend(data, layout);
    if (layout.meta?.scene) fitScene(data, layout);
    else if (layout.meta?.images) fitImages(layout);
    else if (data[0]?.type === "heatmap" && layout.xaxis)
      fitMatrix(data, layout, figure.layout.width ?? width, width);
    else fitChart(data, layout);
    addTopMargin(layout, Math.max(minHeight - layout.height, 0));
    return { data, layout };
  }

  /** Put plotly's `slider` below a fitted layout. Its steps only emit events. */
  function addSlider(layout, slider, activeIndex) {
    const width = 0.9 * (layout.width - layout.margin.l - layout.margin.r) - 20;
    const steps = slider.steps.map(({ label }) => ({
      label: wrapText(label, width),
      method: "skip",
    }));
    const height =
      SLIDER_HEIGHT + LINE_HEIGHT * (Math.max(...steps.map((s) => countLines(s.label))) - 1);
    layout.sliders = [{ ...slider, steps, active: activeIndex, pad: { t: layout.margin.b, b: 8 } }];
    layout.margin.b += height;
    layout.height += height;
  }

  Object.assign((globalThis.course3d ??= {}), { fitFigure, addSlider });
}
