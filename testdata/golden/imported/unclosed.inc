rule a {
	sliding_window 5/s
