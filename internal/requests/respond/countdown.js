// The wait is worded as the server words it. It goes by the clock, since timers stop in a background tab.
{
	const wait = document.getElementById("wait"), end = Date.now() + wait.dataset.seconds * 1000;
	const tick = () => {
		const left = (end - Date.now()) / 1000;
		if (left <= 0) return wait.hidden = true, document.getElementById("now").hidden = false;
		const [size, unit] = [[86400, "day"], [3600, "hour"], [60, "minute"]].find(([size]) => left > 2 * size - 1) || [1, "second"];
		wait.querySelector("b").textContent = Math.ceil(left / size).toLocaleString(document.documentElement.lang, { style: "unit", unit, unitDisplay: "long" });
		setTimeout(tick, left % 1 * 1000 || 1000);
	};
	setTimeout(tick, 1000);
}
