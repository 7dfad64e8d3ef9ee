package manifest

import "github.com/flotilla-dev/flotilla/staging-apis/federation/v1alpha1"

// FolderName returns the name of the artifact that has the objects of a source's folder.
func FolderName(source, folder string) string { return source + "/" + folder }

// ValuesName returns the name of the artifact that has a file of values.
func ValuesName(file v1alpha1.ValuesFile) string { return file.Source + "/" + file.Path }

// ValuesFilesOf returns the files of values that a chart names, for whichever members.
func ValuesFilesOf(chart *v1alpha1.Chart) []v1alpha1.ValuesFile {
	var files []v1alpha1.ValuesFile
	files = append(files, chart.ValuesFiles...)
	for i := range chart.MemberValues {
		files = append(files, chart.MemberValues[i].ValuesFiles...)
	}
	return files
}
