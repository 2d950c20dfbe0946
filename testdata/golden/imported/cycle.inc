import cycle.inc
