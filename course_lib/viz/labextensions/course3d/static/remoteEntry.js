// The module federation container through which JupyterLab loads a prebuilt extension.
// The extension is plain JavaScript, so it has no build step.
{
  const baseUrl = document.currentScript.src;
  let shareScope;

  // JupyterLab lets browsers cache these files, which would outlive an upgrade of the library.
  const importFile = (name) => import(new URL(`${name}?${Date.now()}`, baseUrl));

  async function importShared(packageName) {
    const [provider] = Object.values(shareScope[packageName]);
    return (await provider.get())();
  }

  (window._JUPYTERLAB ??= {}).course3d = {
    init(scope) {
      shareScope = scope;
    },
    async get() {
      const files = ["plugin.js", "explorer.js", "layout.js", "view.js"];
      const [{ createPlugin }, { ExplorerControls }] = await Promise.all(files.map(importFile));
      const { Widget } = await importShared("@lumino/widgets");
      const { IRenderMimeRegistry } = await importShared("@jupyterlab/rendermime");
      const plugin = createPlugin({ Widget, IRenderMimeRegistry, ExplorerControls });
      return () => ({ __esModule: true, default: plugin });
    },
  };
}
