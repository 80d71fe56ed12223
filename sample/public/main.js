function onPress(id, work) {
  const button = document.getElementById(id);
  button.addEventListener('click', async () => {
    // Each hung request keeps one of the browser's few connections, which the page needs too.
    if (button.ariaDisabled) return;
    button.ariaDisabled = 'true';
    // The page below says so if the app has gone.
    await work().catch(() => {});
    button.ariaDisabled = null;
  });
}

onPress('load', () => fetch('dashboard/load', { method: 'POST' }));
onPress('leak', () => fetch('passwords/hang'));
