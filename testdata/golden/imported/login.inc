deny_file drop.txt
rule login {
	match {
		path {args[0]}
	}
	sliding_log {args[1]}
}
