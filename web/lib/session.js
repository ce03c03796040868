// What the server holds. The viewer fills it before anything is drawn.

export const session = /** @type {Session} */ ({});
