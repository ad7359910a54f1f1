// Whatever changes the page's state calls `changed`, and every view then brings itself up to date.

const views = [];
let due = false;

export const onChange = (view) => views.push(view);

export function changed() {
  if (due) return;
  due = true;
  queueMicrotask(() => {
    due = false;
    views.forEach((view) => view());
  });
}
