// Comments take whole lines, since those are what the server strips.

// solve finds the nonce of a challenge, and tells progress the chance of having finished.
const solve = (challenge, progress, finish) => {
	// SHA-256 by hand, since plain HTTP has no WebCrypto. Its constants are the
	// fractions of the roots of the first primes.
	const K = new Int32Array(64), H = new Int32Array(8), W = new Int32Array(64);
	for (let n = 2, i = 0; i < 64; n++) {
		let divisor = 2;
		while (n % divisor) divisor++;
		if (divisor < n) continue;
		if (i < 8) H[i] = Math.sqrt(n) % 1 * 2 ** 32;
		K[i++] = Math.cbrt(n) % 1 * 2 ** 32;
	}
	// A pass is one block: eight words of challenge, two of nonce, and padding.
	for (let i = 0; i < 8; i++) W[i] = parseInt(challenge.substr(i * 8, 8), 16);
	W[10] = 1 << 31;
	W[15] = 320;
	const firstWord = () => {
		let a = H[0], b = H[1], c = H[2], d = H[3], e = H[4], f = H[5], g = H[6], h = H[7];
		for (let i = 0; i < 64; i++) {
			if (i > 15) {
				const x = W[i - 15], y = W[i - 2];
				W[i] = W[i - 16] + ((x >>> 7 | x << 25) ^ (x >>> 18 | x << 14) ^ x >>> 3) +
					W[i - 7] + ((y >>> 17 | y << 15) ^ (y >>> 19 | y << 13) ^ y >>> 10);
			}
			const t = h + ((e >>> 6 | e << 26) ^ (e >>> 11 | e << 21) ^ (e >>> 25 | e << 7)) +
				(g ^ e & (f ^ g)) + K[i] + W[i] | 0;
			const u = ((a >>> 2 | a << 30) ^ (a >>> 13 | a << 19) ^ (a >>> 22 | a << 10)) + (a & b | c & (a | b)) | 0;
			h = g; g = f; f = e; e = d + t | 0; d = c; c = b; b = a; a = t + u | 0;
		}
		return a + H[0] | 0;
	};

	// The search yields through a message, which a background tab does not throttle as it does a timer.
	const difficulty = W[0] >>> 24, turn = new MessageChannel();
	let nonce = 0;
	turn.port1.onmessage = () => {
		for (const end = nonce + 8192; nonce < end; nonce++) {
			W[8] = nonce / 2 ** 32;
			W[9] = nonce;
			if (Math.clz32(firstWord()) >= difficulty) return finish(nonce);
		}
		progress(1 - Math.exp(-nonce / 2 ** difficulty));
		turn.port2.postMessage(0);
	};
	turn.port2.postMessage(0);
};
