package engine

import "time"

// wallTolerance is the least correction of the wall clock that is followed. It is
// far above the time between reading the two clocks, even on a stalled machine.
const wallTolerance = 2 * time.Second

// FollowWallClock tells the engine the system's time, and returns by how much that
// has been corrected since the last call that returned a correction, or 0.
func (e *Engine) FollowWallClock(wall time.Time) time.Duration {
	step := time.Duration(wall.UnixNano()-e.now()) - e.WallOffset()
	if step.Abs() < wallTolerance {
		return 0
	}
	e.wallOffset.Add(int64(step))
	e.alignCounters()
	return step
}

// WallOffset returns how far the wall clock is ahead of Now. Windows and the length
// of bans go by Now, which never steps. A time that leaves the process, in a pass,
// on disk or for an operator, has the offset added.
func (e *Engine) WallOffset() time.Duration { return time.Duration(e.wallOffset.Load()) }

// WallNow returns the time by which passes are issued and checked.
func (e *Engine) WallNow() time.Time { return e.Now().Add(e.WallOffset()) }
