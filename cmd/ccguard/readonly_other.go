//go:build !linux

package main

func readOnly(string) bool { return false }
